"""Retrains on new logs, and replaces the model in use only if the new one is no worse.

`python -m flows.retrain [WORKSPACE]`. The model in use is the one with the alias `champion` in
MLflow's model registry.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from prefect import flow, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.schedules import CronSchedule
from prefect.settings import (
    PREFECT_API_URL,
    PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS,
    temporary_settings,
)

from coa_core.data.tables import count_rows
from coa_core.report.tables import interval
from coa_core.runtime import paths
from coa_core.system.errors import Outage, UserError
from coa_core.system.processes import Child
from flows.pipeline import pipeline
from flows.schedules import schedules_with
from flows.workspace import environment, held

ALIAS = "champion"
FROZEN = Path("releases", "frozen_test.parquet")
RELEASES = Path("releases")


class Refused(Exception):
    """The new model did not pass the gate."""


@task(task_run_name="coa {arguments[0]}", cache_policy=NO_CACHE)
def coa(workspace: Path, arguments: list[str], passing: tuple[int, ...] = (0,)) -> str:
    """Runs a command, and returns the last line that it printed."""
    command, lines = [sys.executable, "-m", "coa_core", *arguments], [""]
    with Child(command, environment(), subprocess.PIPE, workspace) as process:
        for line in filter(None, map(str.rstrip, process.stdout or ())):
            get_run_logger().info("%s", line[:500])
            lines.append(line)
        if (status := process.wait()) not in passing:
            raise (Outage if status == os.EX_TEMPFAIL else UserError)(
                lines[-1].removeprefix("coa: ")
            )
    return lines[-1]


@flow(name="coa-retrain")
def retrain(
    workspace: Path = Path(), name: str = "agent", max_loss: float = 5, gguf: str | None = None
) -> str:
    """Returns the folder of the model that is now in use. The run fails if the new one is refused.

    Args:
        workspace: The folder with params.yaml and dvc.yaml, as the worker sees it.
        name: The name of the registered model.
        max_loss: The new model passes if the paired interval rules out a larger loss, in points.
        gguf: A type such as q8_0, if each export is to have a GGUF file too.
    """
    workspace = workspace.resolve()
    pipeline(target="comas_audit", workspace=workspace)
    with held(workspace, {}, get_run_logger().info):
        (model,) = json.loads(
            (workspace / paths.ARTIFACTS / "comas_audit/models.json").read_text()
        )["models"]
        if not model["distilled"]:
            raise Refused(f"No new model was trained: {model['note']}.")
        _freeze(workspace)
        new = workspace / RELEASES / model["digest"][:12]
        if not new.exists():
            coa(workspace, ["export", str(new), *(["--gguf", gguf] if gguf else [])])
        client = _client(workspace)
        if (in_use := _in_use(client, name)) == new:
            return str(new)
        scored = []
        for each in (in_use or Path("base"), new):
            scored.append(str(RELEASES / f"{each.name}.jsonl"))
            coa(workspace, ["eval", str(FROZEN), "--model", str(each), "--out", scored[-1]])
        gate = ["compare", *scored, "--max-loss", str(max_loss), "--json"]
        found = json.loads(coa(workspace, gate, passing=(0, 1)))
        figures = {key: found[key] for key in ("passed", "n", "a", "b", "ci_low", "ci_high")}
        version = client.create_model_version(name, new.as_uri(), tags=figures).version
        said = (
            f"Version {version} has {found['b']:.1%} against {found['a']:.1%} on {found['n']} "
            f"frozen tasks, a change of {interval(found)} points."
        )
        if not found["passed"]:
            raise Refused(f"{said} It may lose more than {max_loss:g}, so `{ALIAS}` stays.")
        client.set_registered_model_alias(name, ALIAS, version)
        (link := workspace / RELEASES / f"{ALIAS}.new").unlink(missing_ok=True)
        link.symlink_to(new.name)
        link.replace(link.with_name(ALIAS))
    get_run_logger().info("%s It is now `%s`.", said, ALIAS)
    return str(new)


def _freeze(workspace: Path) -> None:
    """The first run's test split serves every later one. It holds logs, so git ignores it."""
    (workspace / RELEASES).mkdir(exist_ok=True)
    (workspace / RELEASES / ".gitignore").write_text("*\n")
    if not (frozen := workspace / FROZEN).exists():
        if not count_rows(workspace / paths.split("test")):
            raise UserError("There are no test tasks to compare models on. Add logs or tasks.")
        shutil.copyfile(workspace / paths.split("test"), frozen)


def _client(workspace: Path) -> Any:
    from mlflow import MlflowClient

    return MlflowClient(os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{workspace}/mlflow.db")


def _in_use(client: Any, name: str) -> Path | None:
    known = next((each for each in client.search_registered_models() if each.name == name), None)
    if known is None:
        client.create_registered_model(name)
    elif ALIAS in client.get_registered_model(name).aliases:
        return Path(unquote(urlsplit(client.get_model_version_by_alias(name, ALIAS).source).path))
    return None


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m flows.retrain", description=__doc__)
    parser.add_argument("workspace", type=Path, nargs="?", default=Path())
    parser.add_argument("--name", default="agent", help="of the registered model")
    parser.add_argument("--max-loss", type=float, default=5, metavar="POINTS")
    parser.add_argument("--gguf", metavar="TYPE", help="such as q8_0")
    parser.add_argument("--cron", help='runs on a schedule in UTC, such as "0 2 * * 1"')
    given = vars(parser.parse_args())
    given["workspace"] = str(given["workspace"].resolve())
    with temporary_settings({PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS: 180}):
        try:
            if cron := given.pop("cron"):
                if not PREFECT_API_URL.value():  # A temporary server never starts a run.
                    raise UserError(
                        "--cron needs a Prefect server. Start `python -m flows.ui`, and set "
                        "PREFECT_API_URL=http://127.0.0.1:4200/api."
                    )
                kept = schedules_with(f"coa-retrain/{given['name']}", CronSchedule(cron=cron))
                retrain.serve(given["name"], schedules=kept, parameters=given, limit=1)
            else:
                print(f"The model in use is {retrain(**given)}.")
        except (Refused, UserError, Outage) as error:
            print(f"coa: {error}", file=sys.stderr)
            sys.exit({Refused: 1, Outage: os.EX_TEMPFAIL}.get(type(error), 2))
