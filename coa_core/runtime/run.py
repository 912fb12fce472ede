"""One run of a stage: its curve, tables and metrics, on disk and in MLflow."""

import hashlib
import json
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import NonNegativeFloat, NonNegativeInt

from coa_core.data.tables import write_table
from coa_core.runtime import paths
from coa_core.system.processes import rank
from coa_core.system.settings import Settings, result_settings
from coa_core.tracking import outbox
from coa_core.tracking.traces import spans_of


class RunSettings(Settings):
    """Nothing here changes a result, so no stage reruns for it."""

    checkpoint_seconds: NonNegativeFloat = 120
    """Training saves a checkpoint after the first step that ends this long after the last."""
    traces: NonNegativeInt = 10
    """MLflow gets this many episodes of each model as traces."""
    node_launcher: tuple[str, ...] = ("srun", "--ntasks-per-node=1", "--kill-on-bad-exit")
    """This command starts a training stage once on each node, when it has several."""


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Dotted keys, in the characters that MLflow allows."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        name = prefix + "".join(c if c.isalnum() or c in "_-/" else "_" for c in str(key))
        flat |= flatten(value, f"{name}.") if isinstance(value, Mapping) else {name: value}
    return flat


def result_id(stage: str, params: Settings, workspace: Path = Path()) -> str:
    """Finds the run that made a stage's present outputs, from any clone."""
    metrics = (workspace / paths.METRICS / f"{stage}.json").read_bytes()
    settings = json.dumps(result_settings(params))
    return hashlib.sha256(f"{stage}{settings}".encode() + metrics).hexdigest()


class Run:
    """Of several processes only the first writes anything."""

    def __init__(self, stage: str, settings: RunSettings, saved: Path) -> None:
        self.stage, self.settings = stage, settings
        self.saved = saved  # where this very computation keeps what it resumes from
        self.id = uuid.uuid4().hex
        self.curve: list[dict[str, float]] = []
        self.origins: Mapping[str, Any] = {}  # of the earlier stages' results, for the report

    def post(self, kind: str, **fields: Any) -> None:
        if rank() == 0:
            outbox.post(self.id, kind, **fields)

    def log(self, metrics: Mapping[str, Any], step: int = 0) -> None:
        numbers = {k: float(v) for k, v in flatten(metrics).items() if isinstance(v, int | float)}
        self.post("metrics", values=numbers, step=step)

    def step(self, metrics: Mapping[str, float]) -> None:
        """One point of the training curve."""
        self.curve.append({"step": len(self.curve) + 1, **metrics})
        self.log({"train": metrics}, len(self.curve))

    def total(self, name: str) -> float:
        return sum(point.get(name, 0) for point in self.curve)

    def table(self, name: str, table: pl.DataFrame) -> None:
        if rank() == 0:
            write_table(table, path := paths.table(self.stage, name))
            self.attach(path)

    def attach(self, path: Path) -> None:
        self.post("artifact", file=path)

    def trace(self, name: str, episodes: pl.DataFrame) -> None:
        """The first few, which are the same tasks for every model."""
        for row in episodes.head(self.settings.traces).iter_rows(named=True):
            tags = {key: row[key] for key in ("id", "domain", "outcome")}
            episode = {"name": name, "tags": tags} | {k: row[k] for k in ("question", "response")}
            self.post("trace", episode=episode, spans=spans_of(row["transcript"]))

    def finish(self, metrics: Mapping[str, Any]) -> None:
        if self.curve:
            curve = pl.DataFrame(self.curve, infer_schema_length=None)
            self.table("curve", curve)
            curve.write_csv(paths.table(self.stage, "curve").with_suffix(".csv"))  # for dvc plots
        path = paths.METRICS / f"{self.stage}.json"
        path.parent.mkdir(exist_ok=True)
        path.unlink(missing_ok=True)  # the outbox may hold a link to it
        path.write_text(json.dumps(metrics, indent=2) + "\n")
        self.log(metrics)
        self.attach(path)
