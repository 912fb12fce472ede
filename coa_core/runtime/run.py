"""One run of a stage: its curve, tables and metrics, and what it was made from."""

import hashlib
import json
import subprocess
import uuid
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import NonNegativeFloat, NonNegativeInt
from ruamel.yaml import YAML

from coa_core import __version__
from coa_core.data.tables import write_table
from coa_core.rollouts.tags import SUPPLIED, Block, read_blocks
from coa_core.runtime import paths
from coa_core.system.processes import rank
from coa_core.system.settings import Settings, result_settings
from coa_core.tracking import outbox

_ORIGINS = paths.STATE / "origins"
_SOURCE = ("coa_core", "dvc.yaml", "params.yaml")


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


class StageRun:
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
            self.post("trace", episode=episode, spans=spans_of(row))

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


def _stages(name: str) -> dict[str, Any]:
    found = YAML(typ="safe").load(Path(name)) if Path(name).is_file() else None
    return (found or {}).get("stages", {})


def locked_stages() -> dict[str, Any]:
    return _stages("dvc.lock")


def inputs_of(stage: str) -> list[Path]:
    """What the graph says that the stage reads, beside its fingerprint."""
    deps = map(Path, _stages("dvc.yaml").get(stage, {}).get("deps", ()))
    return [dep for dep in deps if not dep.is_relative_to(paths.SETTINGS)]


def origin_tags(stage: str) -> dict[str, str]:
    """The commit, and DVC's hashes of what the stage reads. The report stands for all stages."""
    tags, deps = {"coa.version": __version__}, inputs_of(stage)
    if commit := _git("rev-parse", "--verify", "HEAD"):
        changed = _git("status", "--porcelain", "--untracked-files=no", "--", *_SOURCE)
        tags |= {"mlflow.source.git.commit": commit, "git.dirty": str(bool(changed)).lower()}
    for name, locked in locked_stages().items():
        for out in locked.get("outs", ()) if name != stage else ():
            read = stage == "report" or any(dep.is_relative_to(out["path"]) for dep in deps)
            if read and not out["path"].startswith("metrics/"):
                tags[f"dvc.{out['path']}"] = out["md5"]
    return tags


def record_origin(result: str, tags: Mapping[str, str], seconds: float) -> None:
    """Outside what DVC hashes, since it differs between runs that give the same result."""
    origin = {"commit": tags.get("mlflow.source.git.commit", ""), "seconds": seconds}
    _ORIGINS.mkdir(parents=True, exist_ok=True)
    (_ORIGINS / f"{result}.json").write_text(
        json.dumps(origin | {"dirty": tags.get("git.dirty") == "true"})
    )


def origin_of(stage: str, params: Settings) -> dict[str, Any]:
    """What this workspace knows of the run that made the stage's present outputs."""
    outs = locked_stages().get(stage, {}).get("outs", ())
    origin = {"commit": "", "dirty": False, "seconds": 0, "run": ""} | {
        "outputs": {o["path"]: o["md5"] for o in outs if not o["path"].startswith("metrics/")},
        "params": flatten(result_settings(params)),
    }
    for folder in (_ORIGINS, paths.STATE / "runs"):
        with suppress(OSError, ValueError):
            origin |= json.loads((folder / f"{result_id(stage, params)}.json").read_text())
    return origin


def _git(*arguments: str) -> str:
    return subprocess.run(["git", *arguments], capture_output=True, text=True).stdout.strip()


def spans_of(episode: Mapping[str, Any]) -> list[tuple[str, str, str | None, str]]:
    """Name, type, input and output. A solver that keeps no blocks has those of its transcript."""
    blocks = [Block(**block) for block in episode["blocks"]] or read_blocks(episode["transcript"])
    spans: list[tuple[str, str, str | None, str]] = []
    for tag, text in blocks:
        if tag == "observation" and spans and spans[-1][1] == "AGENT":
            tool, _, _, call = spans.pop()
            spans.append((tool, "TOOL", call, text))
        else:
            spans.append((tag, "UNKNOWN" if tag in SUPPLIED else "AGENT", None, text))
    return spans
