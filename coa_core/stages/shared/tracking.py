"""A stage's MLflow run, its curves and its metrics file."""

import json
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from coa_core.data.tables import write_table
from coa_core.stages.shared import paths

_EXPERIMENT = "coa"


def _home() -> Path:
    """`dvc exp run --temp` works in a copy that is then deleted. DVC_ROOT is the real workspace."""
    return Path(os.environ.get("DVC_ROOT", ".")).resolve()


def connect() -> tuple[Any, str]:
    """An MLflow client, and the experiment's id."""
    from mlflow import MlflowClient

    given = os.environ.get("MLFLOW_TRACKING_URI")
    client = MlflowClient(given or f"sqlite:///{_home() / 'mlflow.db'}")
    name = os.environ.get("MLFLOW_EXPERIMENT_NAME", _EXPERIMENT)
    if found := client.get_experiment_by_name(name):
        return client, found.experiment_id
    return client, client.create_experiment(name, None if given else (_home() / "mlruns").as_uri())


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Dotted keys, in the characters that MLflow allows."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        name = prefix + "".join(c if c.isalnum() or c in "_-/" else "_" for c in str(key))
        flat |= flatten(value, f"{name}.") if isinstance(value, Mapping) else {name: value}
    return flat


class Run:
    def __init__(self, name: str, params: Mapping[str, Any]) -> None:
        from mlflow.entities import Param

        self._name = name
        self._curve: list[dict[str, float]] = []
        self.client, experiment = connect()
        self.id: str = self.client.create_run(experiment, run_name=name).info.run_id
        entries = [Param(key, str(value)[:6000]) for key, value in flatten(params).items()]
        self.client.log_batch(self.id, params=entries)

    def log(self, metrics: Mapping[str, Any], step: int = 0) -> None:
        from mlflow.entities import Metric

        now = int(time.time() * 1000)
        numbers = {k: v for k, v in flatten(metrics).items() if isinstance(v, int | float)}
        self.client.log_batch(self.id, [Metric(k, float(v), now, step) for k, v in numbers.items()])

    def step(self, metrics: Mapping[str, float]) -> None:
        """One point of the training curve."""
        self._curve.append({"step": len(self._curve) + 1, **metrics})
        self.log({"train": metrics}, len(self._curve))

    def total(self, name: str) -> float:
        return sum(point.get(name, 0) for point in self._curve)

    def table(self, name: str, table: pl.DataFrame) -> None:
        path = paths.table(self._name, name)
        write_table(table, path)
        self.attach(path)

    def attach(self, path: Path) -> None:
        self.client.log_artifact(self.id, str(path))

    def finish(self, metrics: Mapping[str, Any]) -> None:
        if self._curve:
            self.table("curve", pl.DataFrame(self._curve, infer_schema_length=None))
        path = paths.METRICS / f"{self._name}.json"
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(metrics, indent=2) + "\n")
        self.log(metrics)
        self.attach(path)


@contextmanager
def tracked(name: str, params: Mapping[str, Any]) -> Iterator[Run]:
    run = Run(name, params)
    try:
        yield run
    except BaseException as error:
        run.client.set_terminated(run.id, "FAILED" if isinstance(error, Exception) else "KILLED")
        raise
    run.client.set_terminated(run.id)
    _run_file(name).parent.mkdir(parents=True, exist_ok=True)
    _run_file(name).write_text(run.id)


def last_run(stage: str) -> str | None:
    """The run that last made this stage's outputs, if it was in this workspace."""
    return _run_file(stage).read_text() if _run_file(stage).is_file() else None


def _run_file(stage: str) -> Path:
    return paths.STATE / "runs" / stage
