"""The graded rows and the params of a run, from wherever `coa compare` is told to look."""

import logging
import os
import re
import tempfile
from collections.abc import Mapping
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import polars as pl
from ruamel.yaml import YAML

from coa_core.data.files.record import Record
from coa_core.data.files.rows import read_rows
from coa_core.data.files.sources import FileSource
from coa_core.data.tables import read_table
from coa_core.evaluation.scoring import Outcome
from coa_core.runtime import paths
from coa_core.runtime.fingerprint import stale_stages
from coa_core.runtime.run import flatten
from coa_core.system.errors import UserError
from coa_core.tracking.outbox import home

log = logging.getLogger(__name__)
_EPISODES, _LOCK = paths.table("evaluate", "episodes"), Path("dvc.lock")
_TEXTS = ("model", "id", "question", "outcome", "response")
_TOKENS = ("prompt_tokens", "generated_tokens")


@dataclass(frozen=True)
class ScoredRun:
    rows: pl.DataFrame
    params: dict[str, str]  # by dotted key
    recorder: str  # Results with different recorders list different keys.


def as_texts(params: Mapping[str, Any]) -> dict[str, str]:
    """Spells params as MLflow does, so that results from any two places can be compared."""
    return {key: str(value) for key, value in flatten(params).items()}


def load_result(name: str) -> ScoredRun:
    """A file, else a folder, else an MLflow run, else a git revision or a DVC experiment."""
    if Path(name).is_file():
        return _from_eval(Path(name))
    if Path(name).is_dir():
        with chdir(name):
            result = _from_workspace(name)
            if "evaluate" in stale_stages({}):
                log.warning("%s has changed since `evaluate` ran, so its params may mislead.", name)
            return result
    with tempfile.TemporaryDirectory() as folder:
        is_run = re.fullmatch("[0-9a-f]{32}", name)
        return (_from_mlflow if is_run else _from_revision)(name, Path(folder))


def _from_eval(path: Path) -> ScoredRun:
    records = list(read_rows(FileSource(path=path, use="test"), _TEXTS))
    if not records:
        raise UserError(f"{path} holds no rows. Make it with `coa eval FILE --out {path}`.")
    params = next((p for each in records if isinstance(p := each.get("params"), dict)), {})
    return ScoredRun(pl.DataFrame(map(_row, records)), params, "eval" if params else "")


def _row(record: Record) -> dict[str, Any]:
    row = {key: record.label(key) for key in (*_TEXTS, *_TOKENS)}
    counted = all(re.fullmatch("[0-9]{1,15}", row[key]) for key in _TOKENS)
    if not (counted and row["model"] and row["question"] and row["outcome"] in get_args(Outcome)):
        raise record.error(f"this is no row of `coa eval --out`, which has {', '.join(row)}.")
    return row | {key: int(row[key]) for key in _TOKENS} | {"group": record.label("group")}


def _from_workspace(name: str) -> ScoredRun:
    """The params are those in dvc.lock, since params.yaml may have been edited after the run."""
    if not _EPISODES.is_file():
        raise UserError(f"{name} has no {_EPISODES}. Run `dvc repro evaluate` or `dvc pull` there.")
    stages = YAML(typ="safe").load(_LOCK)["stages"] if _LOCK.is_file() else {}
    params: dict[str, Any] = {}
    for stage in [stages["settings"]] if "settings" in stages else stages.values():
        params |= stage.get("params", {}).get("params.yaml", {})
    return ScoredRun(_episodes(_EPISODES, name), as_texts(params), "dvc" if params else "")


def _from_revision(name: str, folder: Path) -> ScoredRun:
    from dvc.api import DVCFileSystem
    from dvc.exceptions import DvcException

    try:
        files = DVCFileSystem(".", rev=name)
        files.ls("/")
    except DvcException:
        raise UserError(
            f"{name} is no file, folder, MLflow run id, git revision or DVC experiment here."
        ) from None
    (folder / _EPISODES).parent.mkdir(parents=True)
    try:
        for path in (_LOCK, _EPISODES):
            (folder / path).write_bytes(files.read_bytes(f"/{path.as_posix()}"))
    except (OSError, DvcException):
        raise UserError(
            f"Revision {name} has no results of `evaluate` in DVC's cache. Commit dvc.lock after "
            "a run, or get the results with `dvc fetch --all-commits` or `dvc exp pull`."
        ) from None
    with chdir(folder):
        return _from_workspace(name)


def _from_mlflow(run_id: str, folder: Path) -> ScoredRun:
    """A `pipeline` run has the params of every stage, and names its `evaluate` run."""
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    address, database = os.environ.get("MLFLOW_TRACKING_URI"), home() / "mlflow.db"
    if not address and not database.is_file():
        raise UserError("There is no mlflow.db here. Go to a workspace or set MLFLOW_TRACKING_URI.")
    from mlflow import MlflowClient
    from mlflow.exceptions import MlflowException

    try:
        client = MlflowClient(address or f"sqlite:///{database}")
        run = client.get_run(run_id)
        scored = run.data.tags.get("stage.evaluate", run_id)
        if "evaluate.split" not in client.get_run(scored).data.params:
            raise UserError(f"The run {run_id} is neither a `pipeline` nor an `evaluate` run.")
        path = client.download_artifacts(scored, _EPISODES.name, str(folder))
    except (MlflowException, OSError) as error:  # its text may hold a password
        cause = getattr(error, "error_code", type(error).__name__)
        raise UserError(
            f"MLflow gave no episodes for the run {run_id} ({cause}). Check the id and "
            "MLFLOW_TRACKING_URI, or deliver what is waiting with `coa sync`."
        ) from None
    recorder = "evaluate" if scored == run_id else "pipeline"
    return ScoredRun(_episodes(Path(path), run_id), run.data.params, recorder)


def _episodes(path: Path, name: str) -> pl.DataFrame:
    if read_table(path, "model").is_empty():
        raise UserError(f"{name} scored no model. List some in evaluate.models.")
    group = ["group"] if "group" in pl.read_parquet_schema(path) else []
    return read_table(path, *_TEXTS, *_TOKENS, *group)
