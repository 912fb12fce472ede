"""The pipeline as a Prefect flow, a task a stage: `python -m flows.pipeline [WORKSPACE]`.

DVC supplies the graph and decides what is stale, so this flow and `dvc repro` cannot disagree.
"""

import argparse
import os
import re
import signal
import sys
from contextlib import suppress
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

from prefect import flow, get_client, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.actions import GlobalConcurrencyLimitCreate
from prefect.concurrency.sync import concurrency
from prefect.exceptions import CancelledRun, ObjectAlreadyExists, TerminationSignal
from prefect.settings import PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS, temporary_settings
from prefect.states import Cancelled, Completed, State

from coa_core.stages import StageName
from coa_core.system.errors import Outage, UserError
from flows.summary import publish
from flows.workspace import dvc, held, read_graph

_GPU_LIMIT = "coa-gpu"
_WITHOUT_MODELS = ("settings", "prepare", "report")
_TRANSIENT = (os.EX_TEMPFAIL, -9, 137)  # an outage, or a stage that was killed and can resume


def _transient(_: Any, __: Any, state: State) -> bool:
    return isinstance(state.result(raise_on_failure=False), Outage)


@task(
    task_run_name="{stage}",
    cache_policy=NO_CACHE,
    retries=3,
    retry_delay_seconds=[10, 60, 300],
    retry_condition_fn=_transient,
)
def run_stage(workspace: Path, stage: str) -> Any:
    if dvc(workspace, "status", "--quiet", stage)[0] == 0:
        return Completed(name="Skipped", message="Its outputs are up to date.", data=stage)
    limits = [] if stage.startswith(_WITHOUT_MODELS) else [_GPU_LIMIT]
    with concurrency(limits, strict=True, lease_duration=120, raise_on_lease_renewal_failure=False):
        try:
            status, output = dvc(workspace, "repro", "--single-item", stage, say=_log)
        except TerminationSignal:  # which Prefect would show as a crash of this task
            return Cancelled(message="It goes on from its checkpoint in the next run.")
    if status:
        exited = re.findall(r"exited with (-?\d+)", output)
        kind = Outage if exited and int(exited[-1]) in _TRANSIENT else UserError
        raise kind(f"The stage {stage} failed:\n" + "\n".join(output.splitlines()[-15:]))
    return stage


@flow(name="coa")
def pipeline(
    overrides: dict[str, Any] = {},  # noqa: B006 (the UI shows a plain JSON field for this)
    target: StageName = "report",
    workspace: Path = Path(),
) -> None:
    """Runs the stale stages, one after another, because each may need the whole GPU.

    Args:
        overrides: Params for this run alone, by dotted key: {"rl.steps": 8, "seed": 1}
        target: The last stage to run.
        workspace: The folder with params.yaml and dvc.yaml, as the worker sees it.
    """
    with get_client(sync_client=True) as client, suppress(ObjectAlreadyExists):
        client.create_global_concurrency_limit(
            GlobalConcurrencyLimitCreate(name=_GPU_LIMIT, limit=1)
        )
    with held(workspace, overrides, _log):
        graph, done = read_graph(workspace, target), dict[str, Any]()
        for stage in TopologicalSorter(graph).static_order():
            try:
                done[stage] = run_stage(workspace, stage, wait_for=[done[n] for n in graph[stage]])
            except CancelledRun:
                raise TerminationSignal(signal.SIGTERM) from None
        publish(workspace, target)


def _log(line: str) -> None:
    get_run_logger().info("%s", line)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Run a workspace's stages as a Prefect flow.")
    parser.add_argument("workspace", type=Path, nargs="?", default=Path())
    # With no PREFECT_API_URL a temporary server starts, which is slow the first time.
    with temporary_settings({PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS: 180}):
        try:
            pipeline(workspace=parser.parse_args().workspace.resolve())
        except (UserError, Outage) as error:
            print(f"coa: {error}", file=sys.stderr)
            sys.exit(2 if isinstance(error, UserError) else os.EX_TEMPFAIL)
