"""Starts Prefect and MLflow on loopback, and serves a workspace's pipeline until interrupted."""

import argparse
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, chdir, suppress
from pathlib import Path

import httpx

from coa_core.runtime.paths import STATE
from coa_core.system.errors import UserError
from coa_core.system.processes import Child, end_with_parent
from flows.schedules import schedules_with
from flows.workspace import environment

_STARTUP_S = 240


def serve(workspace: Path, cron: str | None, prefect_port: int, mlflow_port: int) -> None:
    if not (workspace / "dvc.yaml").is_file():
        raise UserError(f"{workspace} is not a workspace. Make one: coa init DIR")
    (state := workspace / STATE).mkdir(exist_ok=True)
    prefect, mlflow = (f"http://127.0.0.1:{port}" for port in (prefect_port, mlflow_port))
    own_mlflow = "MLFLOW_TRACKING_URI" not in os.environ
    os.environ.setdefault("PREFECT_HOME", str(state / "prefect"))
    os.environ.update(  # Prefect reads these when it is imported
        PREFECT_API_URL=f"{prefect}/api",
        PREFECT_SERVER_CORS_ALLOWED_ORIGINS=prefect,  # or any web page could start a run
        PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT="false",
        MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false",  # which takes 3 GB
    )
    from prefect.client.schemas.schedules import CronSchedule
    from prefect.types.entrypoint import EntrypointType

    from coa_core.tracking.server import TrackingServer
    from flows.pipeline import pipeline

    try:
        schedule = CronSchedule(cron=cron) if cron else None
    except ValueError:
        raise UserError(f'--cron {cron!r} is no schedule. Write it like "0 2 * * *".') from None
    with ExitStack() as servers:
        scheduler = _start(servers, "prefect", prefect_port, workspace, "server", "start")
        if own_mlflow:
            store = f"--backend-store-uri=sqlite:///{workspace / 'mlflow.db'}"
            tracker = _start(
                servers, "mlflow", mlflow_port, workspace, "server", store, "--workers=1"
            )
            _wait(tracker, f"{mlflow}/health", state / "mlflow.log")
            os.environ["COA_MLFLOW_URL"] = mlflow
            with chdir(workspace):
                print(f"MLflow:  {mlflow}/{TrackingServer().comparison_page()}", flush=True)
            os.environ.pop("MLFLOW_TRACKING_URI", None)  # MLflow sets it, and stages would see it.
        _wait(scheduler, f"{prefect}/api/health", state / "prefect.log")
        print(f"Prefect: {prefect}/deployments", flush=True)
        pipeline.serve(
            "local",
            schedules=schedules_with("coa/local", schedule),
            parameters={"workspace": str(workspace)},
            limit=1,
            print_starting_message=False,
            entrypoint_type=EntrypointType.MODULE_PATH,
        )


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m flows.ui", description=__doc__)
    parser.add_argument("workspace", type=Path, nargs="?", default=Path())
    parser.add_argument("--cron", help='a schedule in UTC, such as "0 2 * * *"')
    parser.add_argument("--prefect-port", type=int, default=4200)
    parser.add_argument("--mlflow-port", type=int, default=5000)
    return parser.parse_args()


def _start(
    servers: ExitStack, name: str, port: int, workspace: Path, *options: str
) -> "subprocess.Popen[str]":
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except (OSError, OverflowError) as error:
        raise UserError(
            f"Cannot use port {port} ({error}). Choose another: --{name}-port"
        ) from None
    log = servers.enter_context((workspace / STATE / f"{name}.log").open("w"))
    command = [sys.executable, "-m", name, *options, "--host=127.0.0.1", f"--port={port}"]
    return servers.enter_context(Child(command, environment(), log, workspace))


def _wait(process: "subprocess.Popen[str]", url: str, log: Path) -> None:
    deadline = time.monotonic() + _STARTUP_S
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.HTTPError):
            httpx.get(url, trust_env=False).raise_for_status()
            return
        time.sleep(0.5)
    raise UserError(f"The server at {url} did not start. See {log}.")


if __name__ == "__main__":
    args = _arguments()
    end_with_parent()
    try:
        with suppress(KeyboardInterrupt):
            serve(args.workspace.resolve(), args.cron, args.prefect_port, args.mlflow_port)
    except UserError as error:
        print(f"coa: {error}", file=sys.stderr)
        sys.exit(2)
