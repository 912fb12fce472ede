"""What each kind of event does on the MLflow server."""

import json
import os
import re
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import mlflow
from mlflow.entities import Metric, Param

from coa_core.system.errors import UserError
from coa_core.tracking.outbox import PIPELINE, home

_PARENT = "mlflow.parentRunId"
_FOR_TRAINING = {"mlflow.experimentKind": "custom_model_development"}  # the UI opens on runs
_CHANGES_NAMED, _NAMED_CHARS, _COMPARED = 3, 40, 8
_ADDRESSES = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
    "trace_tags": "value",
}


class TrackingServer:
    """Has one method per kind of event, which takes MLflow's run id, the time and the fields."""

    def __init__(self) -> None:
        given = os.environ.get("MLFLOW_TRACKING_URI")
        mlflow.set_tracking_uri(given or f"sqlite:///{home() / 'mlflow.db'}")
        self._client, self._ids = mlflow.MlflowClient(), dict[str, str]()  # "" if it is not here
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME", "coa")
        if found := self._client.get_experiment_by_name(name):
            if found.lifecycle_stage != "active":
                raise UserError(
                    f"its experiment {name} was deleted; restore it, or set MLFLOW_EXPERIMENT_NAME"
                )
            self._experiment = found.experiment_id
            if not given:
                _relocate_artifacts(found.artifact_location)
        else:
            artifacts = None if given else (home() / "mlruns").as_uri()
            self._experiment = self._client.create_experiment(name, artifacts, _FOR_TRAINING)

    def deliver(self, path: Path, run: str, kind: str, at: int, fields: dict[str, Any]) -> bool:
        """Applies one event. Returns False if its run was begun on another server."""
        if run not in self._ids:
            found = self._newest(f"tags.`coa.id` = '{run}'")
            self._ids[run] = found.info.run_id if found else ""
        if not self._ids[run]:
            if kind != "start":
                return False
            name, began = fields["name"], at - round(1000 * fields.get("earlier_s", 0))
            name = self._pipeline_name(fields["params"]) if name == PIPELINE else name
            made = self._client.create_run(self._experiment, began, {"coa.id": run}, name)
            self._ids[run] = made.info.run_id
        if kind == "artifact":
            fields = {"folder": path.with_suffix("")}
        getattr(self, f"_{kind}")(self._ids[run], at, **fields)
        return True

    def comparison_page(self) -> str:
        """Returns where the UI compares the latest pipeline runs, or else lists the runs."""
        ids = [run.info.run_id for run in self._pipelines(_COMPARED)]
        if len(ids) < 2:
            return f"#/experiments/{self._experiment}/runs"
        lists = {"runs": json.dumps(ids), "experiments": json.dumps([self._experiment])}
        return f"#/compare-runs?{urlencode(lists, quote_via=quote)}"

    def _pipeline_name(self, params: dict[str, str]) -> str:
        """Numbers the run, and says which params differ from those of the one before."""
        if not (latest := self._pipelines(1)):
            return f"{PIPELINE} 1"
        number = re.match(rf"{PIPELINE} (\d+)", latest[0].info.run_name)
        name = f"{PIPELINE} {int(number[1]) + 1 if number else 1}"
        changed = [key for key, value in params.items() if latest[0].data.params.get(key) != value]
        shown = [key + f"={params[key]}" * (len(params[key]) <= _NAMED_CHARS) for key in changed]
        if (more := len(shown) - _CHANGES_NAMED) > 0:
            shown[_CHANGES_NAMED:] = [f"{more} more"]
        return f"{name}: {', '.join(shown)}" if shown else name

    def _pipelines(self, most: int) -> list[Any]:
        named = f"attributes.run_name LIKE '{PIPELINE}%'"
        order = ["attributes.end_time DESC"]
        return self._client.search_runs([self._experiment], named, max_results=most, order_by=order)

    def _start(self, id_: str, _: int, params: dict[str, str], **__: object) -> None:
        self._client.log_batch(id_, params=[Param(*entry) for entry in params.items()])

    def _tags(self, id_: str, _: int, tags: dict[str, str]) -> None:
        self._client.log_batch(id_, tags=[mlflow.entities.RunTag(*tag) for tag in tags.items()])
        if result := tags.get("coa.result"):  # for the flow's link
            note = home() / ".coa" / "runs" / f"{result}.json"
            note.parent.mkdir(exist_ok=True)
            note.write_text(json.dumps({"experiment": self._experiment, "run": id_}))

    def _metrics(self, id_: str, at: int, values: dict[str, float], step: int) -> None:
        self._client.log_batch(id_, [Metric(k, v, at, step) for k, v in values.items()])

    def _artifact(self, id_: str, _: int, folder: Path) -> None:
        for file in folder.glob("*"):
            self._client.log_artifact(id_, str(file))

    def _model(self, id_: str, _: int, name: str, tags: dict[str, str]) -> None:
        mlflow.create_external_model(name, id_, tags, experiment_id=self._experiment)

    def _trace(self, id_: str, _: int, episode: dict[str, Any], spans: list[Any]) -> None:
        client = self._client
        root = client.start_trace(
            episode["name"],
            "AGENT",
            episode["question"],
            tags=episode["tags"],
            experiment_id=self._experiment,
            run_id=id_,
        )
        for name, kind, inputs, outputs in spans:
            span = client.start_span(name, root.trace_id, root.span_id, kind, inputs)
            client.end_span(root.trace_id, span.span_id, outputs)
        client.end_trace(root.trace_id, episode["response"])
        if client.get_trace(root.trace_id, display=False) is None:  # tracing swallows its errors
            raise ConnectionError("the trace was not stored")

    def _link(self, id_: str, _: int, results: dict[str, str]) -> None:
        """Nests stage runs under a pipeline's. A reused one stays under its first parent."""
        lines = []
        for stage, result in results.items():
            if run := self._newest(f"tags.`coa.result` = '{result}'"):
                child, parent = run.info.run_id, run.data.tags.get(_PARENT, id_)
                self._client.set_tag(child, _PARENT, parent)
                self._client.set_tag(id_, f"stage.{stage}", child)
                link = f"[{stage}](#/experiments/{self._experiment}/runs/{child})"
                lines.append(link if parent == id_ else f"{link} (reused)")
        self._client.set_tag(id_, "mlflow.note.content", " · ".join(lines))

    def _end(self, id_: str, at: int, status: str) -> None:
        self._client.set_terminated(id_, status, at)

    def _newest(self, condition: str) -> Any:
        found = self._client.search_runs([self._experiment], condition, max_results=1)
        return found[0] if found else None


def _relocate_artifacts(recorded: str) -> None:
    """Rewrites MLflow's absolute addresses after the workspace was copied or moved. MLflow has no
    call that changes them, so this edits its database."""
    if recorded == (here := (home() / "mlruns").as_uri()) or not recorded.endswith("/mlruns"):
        return
    with closing(sqlite3.connect(home() / "mlflow.db", timeout=60)) as database, database:
        for table, column in _ADDRESSES.items():
            database.execute(
                f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                f"WHERE substr({column} || '/', 1, length(:old) + 1) = :old || '/'",
                {"old": recorded, "new": here},
            )
