"""The HTML page, the closing table, and the MLflow run that stands for the whole pipeline."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from coa_core.data.tables import read_table
from coa_core.evaluation.report import Results, render_page, render_table
from coa_core.settings import Settings
from coa_core.stages import STAGES
from coa_core.stages.shared import paths
from coa_core.stages.shared.checkpoints import read_checkpoints
from coa_core.stages.shared.tracking import Run, last_run

PAGE = Path("reports") / "index.html"


class Params(Settings):
    seed: int


async def run(params: Params, tracker: Run) -> dict[str, Any]:
    from mlflow.exceptions import MlflowException

    earlier = STAGES[:-1]
    results = Results(
        metrics={
            name: json.loads((paths.METRICS / f"{name}.json").read_text()) for name in earlier
        },
        notes={name: read_checkpoints(name)[0].note for name in ("sft", "rl", "comas")},
        grid=read_table(paths.table("xmas_bench", "grid")).to_dicts(),
    )
    PAGE.parent.mkdir(exist_ok=True)
    PAGE.write_text(render_page(results), encoding="utf-8")
    tracker.attach(PAGE)
    tracker.client.update_run(tracker.id, name="pipeline")
    for name in earlier:
        if run_id := last_run(name):
            with suppress(MlflowException):  # the stage was tracked on another server
                tracker.client.set_tag(run_id, "mlflow.parentRunId", tracker.id)
                tracker.client.set_tag(tracker.id, f"stage.{name}", run_id)
    print(f"\n{render_table(results)}\nThe report is {PAGE}")
    return {
        name: {"accuracy": row["accuracy"]} for name, row in results.metrics["evaluate"].items()
    }
