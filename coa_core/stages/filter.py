"""Trajectories to kept rows with weights, and dropped rows with reasons."""

import logging
from collections import Counter
from typing import Any

import polars as pl

from coa_core.data.tables import TableWriter, read_parts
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
    kept_path, dropped_path = (paths.table("filter", name) for name in ("kept", "dropped"))
    losses, upweighted = Counter[tuple[str, str]](), 0
    with TableWriter(kept_path) as kept, TableWriter(dropped_path) as dropped:
        for runs in read_parts(paths.table("generate", "trajectories")):
            judged, good = (
                apply_filters(runs, params.filter, params.seed),
                pl.col("filter").is_null(),
            )
            kept.add(judged.filter(good).drop("filter", "reason"))
            dropped.add(judged.filter(~good).drop("weight"))
            losses.update(judged.filter(~good)["filter", "reason"].rows())
            upweighted += len(judged.filter(good, pl.col("weight") > 1))
    tracker.attach(kept_path)
    tracker.attach(dropped_path)
    if not kept.rows:
        message = f"None of the {dropped.rows} trajectories survived the filters:" + "".join(
            f"\n  {name} took {count} ({reason}): {_ADVICE[name]}"
            for (name, reason), count in losses.items()
        )
        if not params.filter.allow_empty:
            raise UserError(
                f"{message}\nOr set filter.allow_empty: true, to go on with the untrained student."
            )
        log.warning("%s\nThe run goes on with the untrained student.", message)
    return {
        "trajectories": kept.rows + dropped.rows,
        "dropped": {
            name: sum(n for key, n in losses.items() if key[0] == name) for name in FILTERS
        },
        "kept": kept.rows,
        "upweighted": upweighted,
    }
