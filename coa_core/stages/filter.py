"""Trajectories to kept rows with weights, and dropped rows with reasons."""

import logging
from typing import Any

import polars as pl

from coa_core.data.tables import read_table
from coa_core.data.trajectories import FILTERS, FilterSettings, apply_filters
from coa_core.errors import UserError
from coa_core.settings import Settings
from coa_core.stages.shared import paths
from coa_core.stages.shared.tracking import Run

log = logging.getLogger(__name__)

_ADVICE = {
    "complexity": "lower filter.min_interactions",
    "quality": "use a stronger teacher.model, or raise data.splits.sft",
    "reflection": "raise filter.keep_unreflective",
}


class Params(Settings):
    seed: int
    filter: FilterSettings


async def run(params: Params, tracker: Run) -> dict[str, Any]:
    runs = read_table(paths.table("generate", "trajectories"))
    judged = apply_filters(runs, params.filter, params.seed)
    kept = judged.filter(pl.col("filter").is_null()).drop("filter", "reason")
    dropped = judged.filter(pl.col("filter").is_not_null()).drop("weight")
    tracker.table("kept", kept)
    tracker.table("dropped", dropped)
    if kept.is_empty():
        losses = dropped.group_by("filter", "reason", maintain_order=True).len().rows()
        message = f"None of the {len(runs)} trajectories survived the filters:" + "".join(
            f"\n  {name} took {count} ({reason}): {_ADVICE[name]}" for name, reason, count in losses
        )
        if not params.filter.allow_empty:
            raise UserError(
                f"{message}\nOr set filter.allow_empty: true, to go on with the untrained student."
            )
        log.warning("%s\nThe run goes on with the untrained student.", message)
    return {
        "trajectories": len(runs),
        "dropped": {name: int((dropped["filter"] == name).sum()) for name in FILTERS},
        "kept": len(kept),
        "upweighted": int((kept["weight"] > 1).sum()),
    }
