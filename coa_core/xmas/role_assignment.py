"""Assigns a model to each of a team's functions, from the dev grid."""

from collections.abc import Mapping
from itertools import product
from typing import NamedTuple

import polars as pl

from coa_core.system.errors import UserError
from coa_core.xmas.functions import Function

ALL = "all"  # stands for every domain
Roles = dict[Function, str]

# Where all drafts were right or all wrong, the grid cannot tell evaluators apart.
_SCORE = (
    pl.when(pl.col("function") == "evaluation")
    .then(pl.col("balanced_accuracy").fill_null(0.5))
    .otherwise("accuracy")
)


class _Option(NamedTuple):
    model: str
    score: float
    cost: float


def ranking(grid: pl.DataFrame) -> list[str]:
    """Returns the models, best first: by question answering, then by all functions."""
    scores = grid.group_by("model", maintain_order=True).agg(
        qa=_mean(_SCORE, pl.col("function") == "qa"), overall=_mean(_SCORE, pl.col("n") >= 0)
    )
    return scores.sort("qa", "overall", descending=True, maintain_order=True)["model"].to_list()


def assign(
    grid: pl.DataFrame,
    calls: Mapping[Function, int],
    domain: str,
    fixed: Mapping[Function, str],
    ceiling: float | None = None,
) -> Roles:
    """Returns the roles with the highest sum of scores whose cost, at the most calls that the team
    makes, is within the ceiling. `fixed` roles stay as they are."""
    options = {
        function: _front(
            [o for o in _options(grid, function, domain) if fixed.get(function, o.model) == o.model]
        )
        for function in calls
    }

    def cost(choice: tuple[_Option, ...]) -> float:
        return sum(
            option.cost * count for option, count in zip(choice, calls.values(), strict=True)
        )

    choices = product(*(each[: 1 if ceiling is None else None] for each in options.values()))
    allowed = [choice for choice in choices if ceiling is None or cost(choice) <= ceiling]
    if not allowed:
        least = cost(tuple(each[-1] for each in options.values()))
        raise UserError(
            f"xmas_design.max_cost is {ceiling:g}, and the cheapest team for {domain} questions "
            f"may cost {least:g}. Raise it, or add a cheaper model."
        )
    best = max(allowed, key=lambda choice: round(sum(option.score for option in choice), 9))
    return {function: option.model for function, option in zip(calls, best, strict=True)}


def _options(grid: pl.DataFrame, function: Function, domain: str) -> list[_Option]:
    """Returns the options, best first. Ties go by all domains, then by `ranking`."""
    rows = grid.filter(function=function)
    cell = pl.col("domain") == domain if domain in rows["domain"] else pl.col("n") >= 0
    scores = rows.group_by("model").agg(
        score=_mean(_SCORE, cell),
        cost=_mean(pl.col("cost"), cell),
        anywhere=_mean(_SCORE, pl.col("n") >= 0),
    )
    order = ranking(grid)
    ranked = sorted(scores.rows(), key=lambda row: (-row[1], -row[3], order.index(row[0])))
    return [_Option(*row[:3]) for row in ranked]


def _front(options: list[_Option]) -> list[_Option]:
    """Keeps only the options that are cheaper than all better ones."""
    return [o for n, o in enumerate(options) if all(o.cost < better.cost for better in options[:n])]


def _mean(value: pl.Expr, where: pl.Expr) -> pl.Expr:
    return (
        ((value * pl.col("n")).filter(where).sum() / pl.col("n").filter(where).sum())
        .fill_nan(0)
        .round(9)
    )
