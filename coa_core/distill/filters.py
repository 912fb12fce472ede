"""The four filters of Chain-of-Agents: complexity, quality, reflection and error correction."""

from collections.abc import Sequence
from typing import Annotated

import polars as pl
from pydantic import Field, NonNegativeInt, PositiveInt

from coa_core.data.trajectories import BLOCKS, CALLS, IMPORTED, TAG, TEXT
from coa_core.system.settings import Settings
from coa_core.types import derive_seed

FILTERS = ("complexity", "quality", "reflection")  # the fourth only adds weight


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


def apply_filters(runs: pl.DataFrame, settings: FilterSettings, seed: int) -> pl.DataFrame:
    """Adds `filter` and `reason`, null on a row that is kept, and `weight`."""

    def having(condition: pl.Expr) -> pl.Expr:
        return BLOCKS.list.eval(condition).list.any()

    imported = pl.col("outcome") == IMPORTED
    strict = ~imported | settings.strict_imports  # other systems need not plan or reflect
    tags = BLOCKS.list.filter(TAG != "think").list.eval(TAG)
    interactions = BLOCKS.list.filter(TAG != "observation").list.len()
    observations = BLOCKS.list.len() - interactions
    unreflective = strict & ~having(TAG == "reflection")
    exact = pl.col("kind").is_in(["math", "code"])
    draws = pl.Series([derive_seed(seed, "filter", id_) for id_ in runs["id"]], dtype=pl.Int64)
    checked, score = TAG == "double_check", TEXT.str.extract(r"(?:^|\D)([1-4])(?:/4)?\D*$")
    rules = [
        ("complexity", "too few interactions", strict & (interactions < settings.min_interactions)),
        ("quality", "wrong answer", pl.col("outcome") == "wrong"),
        ("quality", "cut off", pl.col("outcome") == "truncated"),
        ("quality", "no graded answer", ~imported & (pl.col("outcome") != "right")),
        ("quality", "repeated tool input", CALLS.list.n_unique() < CALLS.list.len()),
        ("quality", "call without a result", CALLS.list.len() != observations),
        ("quality", "no plan first", strict & (tags.list.first() != "plan")),
        ("quality", "no answer last", BLOCKS.list.last().struct["tag"].ne_missing("answer")),
        ("quality", "empty block", having((TAG != "observation") & (TEXT == ""))),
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
