"""The table of trajectories, and the four filters of Chain-of-Agents over it."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Annotated, Any

import polars as pl
from pydantic import Field, NonNegativeInt, PositiveInt

from coa_core.rollouts.tags import ROLE_TAGS, Block
from coa_core.settings import Settings
from coa_core.types import Problem, derive_seed

FILTERS = ("complexity", "quality", "reflection")  # the fourth only adds weight
IMPORTED = "imported"  # the outcome of a trajectory made elsewhere, which has no gold answer
COUNTS = ("attempt", "prompt_tokens", "uncached_tokens", "generated_tokens", "calls", "tool_calls")
SCHEMA = pl.Schema(
    {
        **dict.fromkeys(("id", "question", "kind", "domain", "difficulty"), pl.String()),
        **dict.fromkeys(("outcome", "response"), pl.String()),
        "blocks": pl.List(pl.Struct({"tag": pl.String, "text": pl.String})),
        "tools": pl.List(pl.String),
        **dict.fromkeys(COUNTS, pl.Int64()),
    }
)

_BLOCKS = pl.col("blocks")
_TAG, _TEXT = pl.element().struct["tag"], pl.element().struct["text"]
_CALLS = _BLOCKS.list.filter(~_TAG.is_in([*ROLE_TAGS, "observation"]))


class FilterSettings(Settings):
    min_interactions: NonNegativeInt = 5
    """Blocks written by role and tool agents."""
    keep_unreflective: Annotated[float, Field(ge=0, le=1)] = 0.5
    """The share of question-answering runs without a reflection that stays."""
    correction_weight: PositiveInt = 2
    """Repeats of a run that had a low double check and still ended right."""
    strict_imports: bool = False
    """Holds imported runs to the rules on length, plans, reflections and checks too."""
    allow_empty: bool = False
    """Goes on with the untrained student if nothing survives."""


def imported_row(problem: Problem, blocks: Sequence[Block]) -> dict[str, Any]:
    row = {"difficulty": "", "outcome": IMPORTED, "response": str(blocks[-1]), "tools": []}
    return (
        asdict(problem) | row | dict.fromkeys(COUNTS, 0) | {"blocks": [b._asdict() for b in blocks]}
    )


def tool_tags() -> pl.Expr:
    return _CALLS.list.eval(_TAG).list.unique(maintain_order=True)


def apply_filters(runs: pl.DataFrame, settings: FilterSettings, seed: int) -> pl.DataFrame:
    """Adds `filter` and `reason`, null on a row that is kept, and `weight`."""

    def having(condition: pl.Expr) -> pl.Expr:
        return _BLOCKS.list.eval(condition).list.any()

    imported = pl.col("outcome") == IMPORTED
    strict = ~imported | settings.strict_imports  # other systems need not plan or reflect
    tags = _BLOCKS.list.filter(_TAG != "think").list.eval(_TAG)
    interactions = _BLOCKS.list.filter(_TAG != "observation").list.len()
    observations = _BLOCKS.list.len() - interactions
    unreflective = strict & ~having(_TAG == "reflection")
    exact = pl.col("kind").is_in(["math", "code"])
    draws = pl.Series([derive_seed(seed, "filter", id_) for id_ in runs["id"]], dtype=pl.Int64)
    checked, score = _TAG == "double_check", _TEXT.str.extract(r"(?:^|\D)([1-4])(?:/4)?\D*$")
    rules = [
        ("complexity", "too few interactions", strict & (interactions < settings.min_interactions)),
        ("quality", "wrong answer", pl.col("outcome") == "wrong"),
        ("quality", "cut off", pl.col("outcome") == "truncated"),
        ("quality", "no graded answer", ~imported & (pl.col("outcome") != "right")),
        ("quality", "repeated tool input", _CALLS.list.n_unique() < _CALLS.list.len()),
        ("quality", "call without a result", _CALLS.list.len() != observations),
        ("quality", "no plan first", strict & (tags.list.first() != "plan")),
        ("quality", "no answer last", _BLOCKS.list.last().struct["tag"].ne_missing("answer")),
        ("quality", "empty block", having((_TAG != "observation") & (_TEXT == ""))),
        ("quality", "unreadable double check", strict & having(checked & score.is_null())),
        ("reflection", "no reflection", unreflective & exact),
        ("reflection", "thinned out", unreflective & (draws / 2**31 >= settings.keep_unreflective)),
    ]
    corrected = ~exact & having(checked & score.is_in(["1", "2"]))
    return runs.with_columns(
        filter=pl.coalesce(pl.when(fails).then(pl.lit(name)) for name, _, fails in rules),
        reason=pl.coalesce(pl.when(fails).then(pl.lit(reason)) for _, reason, fails in rules),
        weight=pl.when(corrected).then(settings.correction_weight).otherwise(1),
    )


def dropping(judged: pl.DataFrame, faulty: Sequence[bool], reason: str) -> pl.DataFrame:
    """The quality filter takes those of these rows that are still kept."""
    fails = pl.when(pl.Series(faulty, dtype=pl.Boolean))
    return judged.with_columns(
        filter=pl.coalesce("filter", fails.then(pl.lit("quality"))),
        reason=pl.coalesce("reason", fails.then(pl.lit(reason))),
    )
