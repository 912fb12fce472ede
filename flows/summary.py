"""What a flow run shows when it ends: its metrics, and a link to MLflow."""

import json
import os
import re
from pathlib import Path
from urllib.parse import urlsplit

from prefect.artifacts import create_link_artifact, create_markdown_artifact

from coa_core.params import read_params
from coa_core.runtime.paths import METRICS, STATE
from coa_core.runtime.run import flatten, result_id


def publish(workspace: Path, target: str) -> None:
    metrics = flatten(json.loads((workspace / METRICS / f"{target}.json").read_text()))
    rows = [
        f"| `{name}` | {value:,.{3 * isinstance(value, float)}f} |"
        for name, value in metrics.items()
        if isinstance(value, int | float)
    ]
    table = "\n".join([f"| Metric of {target} | Value |", "|---|--:|", *rows])
    create_markdown_artifact(table, "metrics")
    if link := _mlflow_link(workspace, target):
        create_link_artifact(link, "Open the MLflow run", "mlflow")


def _mlflow_link(workspace: Path, stage: str) -> str | None:
    url = urlsplit(os.environ.get("COA_MLFLOW_URL") or os.environ.get("MLFLOW_TRACKING_URI", ""))
    result = result_id(stage, read_params(workspace / "params.yaml")[stage], workspace)
    latest = workspace / STATE / "runs" / f"{result}.json"
    if url.scheme not in ("http", "https") or not latest.is_file():
        return None
    ids, host = json.loads(latest.read_text()), re.sub(".*@", "", url.netloc)  # with no login
    page = f"#/experiments/{ids['experiment']}/runs/{ids['run']}"
    return f"{url.scheme}://{host}{url.path.rstrip('/')}/{page}"
