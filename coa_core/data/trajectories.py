"""The table of teacher runs, and the four filters of Chain-of-Agents over it."""

from typing import Annotated

import polars as pl
from pydantic import Field, NonNegativeInt, PositiveInt

from coa_core.rollouts.tags import ROLE_TAGS
from coa_core.settings import Settings
from coa_core.types import derive_seed

FILTERS = ("complexity", "quality", "reflection")  # the fourth only adds weight


class FilterSettings(Settings):
    min_interactions: NonNegativeInt = 5
    keep_unreflective: Annotated[float, Field(ge=0, le=1)] = 0.5
    correction_weight: PositiveInt = 2
    allow_empty: bool = False


def apply_filters(runs: pl.DataFrame, settings: FilterSettings, seed: int) -> pl.DataFrame:
    """Adds `filter` and `reason`, null on a row that is kept, and `weight`."""
    tag, text = pl.element().struct["tag"], pl.element().struct["text"]
    blocks = pl.col("blocks")

    def having(condition: pl.Expr) -> pl.Expr:
        return blocks.list.eval(condition).list.any()

    tags = blocks.list.eval(tag)
    calls = blocks.list.filter(~tag.is_in([*ROLE_TAGS, "observation"]))
    interactions = blocks.list.filter(tag != "observation").list.len()
    reflected = having(tag == "reflection")
    exact = pl.col("kind").is_in(["math", "code"])
    draw = (
        pl.Series([derive_seed(seed, "filter", id_) for id_ in runs["id"]], dtype=pl.Int64) / 2**31
    )
    checked = tag == "double_check"
    rules = [
        ("complexity", "too few interactions", interactions < settings.min_interactions),
        ("quality", "wrong answer", pl.col("outcome") == "wrong"),
        ("quality", "no graded answer", pl.col("outcome") != "right"),
        ("quality", "repeated tool input", calls.list.n_unique() < calls.list.len()),
        ("quality", "no plan first", tags.list.first() != "plan"),
        ("quality", "no answer last", tags.list.last() != "answer"),
        ("quality", "empty block", having((tag != "observation") & (text == ""))),
        ("quality", "unreadable double check", having(checked & ~text.str.contains("^[1-4]$"))),
        ("reflection", "no reflection", ~reflected & exact),
        ("reflection", "thinned out", ~reflected & (pl.lit(draw) >= settings.keep_unreflective)),
    ]
    corrected = ~exact & having(checked & text.is_in(["1", "2"]))
    return runs.with_columns(
        filter=pl.coalesce(pl.when(fails).then(pl.lit(name)) for name, _, fails in rules),
        reason=pl.coalesce(pl.when(fails).then(pl.lit(reason)) for _, reason, fails in rules),
        weight=pl.when(corrected).then(settings.correction_weight).otherwise(1),
    )
