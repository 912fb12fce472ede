"""The HTML page, the closing table, and the headline metrics of the whole pipeline."""

import json
from pathlib import Path
from typing import Any

from coa_core.data.tables import read_parts, read_table
from coa_core.runtime import paths
from coa_core.runtime.checkpoints import OWN, read_checkpoints
from coa_core.runtime.run import Run
from coa_core.stages import STAGES
from coa_core.system.settings import Settings

PAGE = Path("reports") / "index.html"
_EPISODES = {
    "test": paths.table("evaluate", "episodes"),
    "filter: kept": paths.table("filter", "kept"),
    "filter: dropped": paths.table("filter", "dropped"),
    "rl training": paths.table("rl", "episodes"),
    "comas audit": paths.table("comas_audit", "solutions"),
}


class Params(Settings):
    seed: int
    """All randomness in the run follows from this number, the built-in world included."""


async def run(params: Params, tracker: Run) -> dict[str, Any]:
    from coa_core.report.episodes import sample
    from coa_core.report.page import Results, render_page
    from coa_core.report.tables import closing_table

    files = {name: paths.METRICS / f"{name}.json" for name in STAGES[:-1]}
    metrics: dict[str, Any] = {
        name: json.loads(f.read_text()) if f.exists() else {} for name, f in files.items()
    }
    curves, grid = (
        {name: paths.table(name, "curve") for name in OWN},
        paths.table("xmas_bench", "grid"),
    )
    results = Results(
        metrics,
        notes={name: read_checkpoints(name)[0].note for name in OWN},
        curves={name: read_table(path) for name, path in curves.items() if path.exists()},
        grid=read_table(grid) if grid.exists() else None,
        shown=sample({name: read_parts(path) for name, path in _EPISODES.items() if path.exists()}),
        origins=tracker.origins,
    )
    PAGE.parent.mkdir(exist_ok=True)
    PAGE.unlink(missing_ok=True)  # MLflow's outbox may hold a link to it
    PAGE.write_text(render_page(results), encoding="utf-8")
    tracker.attach(PAGE)
    print(f"\n{closing_table(metrics, results.notes)}\nThe report is {PAGE}")
    headline = ("accuracy", "ci_low", "ci_high", "tokens_per_task")
    scores = metrics["evaluate"] | {f"xmas_{k}": v for k, v in metrics["xmas_design"].items()}
    return {name: {key: row[key] for key in headline} for name, row in scores.items()}
