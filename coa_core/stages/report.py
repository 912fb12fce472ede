"""The HTML page, the closing table, and the headline metrics of the whole pipeline."""

import json
from pathlib import Path
from typing import Any

from coa_core.data.tables import read_table
from coa_core.evaluation.report import Results, render_page, render_table
from coa_core.settings import Settings
from coa_core.stages import STAGES
from coa_core.stages.shared import paths
from coa_core.stages.shared.checkpoints import read_checkpoints
from coa_core.stages.shared.tracking import Run

PAGE = Path("reports") / "index.html"


class Params(Settings):
    seed: int


async def run(params: Params, tracker: Run) -> dict[str, Any]:
    earlier = STAGES[:-1]
    results = Results(
        metrics={
            name: json.loads((paths.METRICS / f"{name}.json").read_text()) for name in earlier
        },
        notes={name: read_checkpoints(name)[0].note for name in ("sft", "rl", "comas")},
        grid=read_table(paths.table("xmas_bench", "grid")).to_dicts(),
    )
    PAGE.parent.mkdir(exist_ok=True)
    PAGE.unlink(missing_ok=True)  # MLflow's outbox may hold a link to it
    PAGE.write_text(render_page(results), encoding="utf-8")
    tracker.attach(PAGE)
    print(f"\n{render_table(results)}\nThe report is {PAGE}")
    metrics, headline = results.metrics, ("accuracy", "ci_low", "ci_high", "tokens_per_task")
    scores = metrics["evaluate"] | {f"xmas_{k}": v for k, v in metrics["xmas_design"].items()}
    return {name: {key: row[key] for key in headline} for name, row in scores.items()}
