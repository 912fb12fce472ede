"""Delivers the outbox. Beside a stage it is a process of its own, so no server can stall it."""

import fcntl
import json
import logging
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from coa_core.system.errors import UserError
from coa_core.tracking import outbox

_log = logging.getLogger(__name__)
_EVERY_S, _SYSTEM_EVERY_S, _LAST_S = 3, 10, 60
_ENVIRONMENT = {  # MLflow need not retry, since an undelivered event stays in the outbox.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_ENABLE_ASYNC_TRACE_LOGGING": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}


def deliver() -> str | None:
    """Delivers all, or returns why not: only an error's type, as its text may hold a password."""
    outbox.folder().mkdir(parents=True, exist_ok=True)
    with (outbox.folder() / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            server = _server()
            for path in outbox.waiting():
                _deliver_one(server, path)
        except UserError as error:
            return str(error)
        except Exception as error:
            return f"{type(error).__name__} {getattr(error, 'error_code', '')}".strip()
    return "their runs are on another server" if outbox.waiting() else None


@contextmanager
def courier(run: str) -> Iterator[None]:
    command = [sys.executable, "-m", __name__, run]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
    try:
        yield
    finally:
        process.communicate(b"ended")
        if process.returncode:
            _log.warning(
                "MLflow has not taken %d events. They wait in %s for the next stage or `coa sync`.",
                len(outbox.waiting()),
                outbox.folder(),
            )


def main(run: str) -> None:
    ended = threading.Thread(target=_watch_stage, args=[run])
    ended.start()
    monitors, start, samples = _monitors(), time.monotonic(), 0
    while ended.is_alive():
        if time.monotonic() - start >= samples * _SYSTEM_EVERY_S:
            _post_system_metrics(run, monitors, samples)
            samples += 1
        deliver()
        ended.join(_EVERY_S)
    os._exit(1 if deliver() else 0)  # a second sooner than a tidy exit


@cache
def _server() -> Any:
    os.environ.update(_ENVIRONMENT | dict(os.environ))
    logging.disable(logging.WARNING)
    from coa_core.tracking.server import TrackingServer

    return TrackingServer()


def _deliver_one(server: Any, path: Path) -> None:
    try:
        event = json.loads(path.read_bytes())
        if event.pop("format") != outbox.FORMAT or not server.deliver(path, **event):
            return
    except Exception as error:
        refused = getattr(error, "error_code", "") == "INVALID_PARAMETER_VALUE"
        if not refused and not isinstance(error, json.JSONDecodeError):
            raise
        path.replace(path.with_suffix(".refused"))  # or it would hold up all the others
        print(f"WARNING: MLflow refused {path.with_suffix('.refused')}", file=sys.stderr)
        return
    path.unlink()
    shutil.rmtree(path.with_suffix(""), ignore_errors=True)


def _monitors() -> list[Any]:
    from mlflow.system_metrics.metrics import cpu_monitor, disk_monitor, gpu_monitor

    monitors = [cpu_monitor.CPUMonitor(), disk_monitor.DiskMonitor()]
    with suppress(ImportError, RuntimeError):  # there is no GPU
        monitors.append(gpu_monitor.GPUMonitor())
    return monitors


def _post_system_metrics(run: str, monitors: list[Any], step: int) -> None:
    values: dict[str, float] = {}
    for monitor in monitors:
        monitor.collect_metrics()
        values |= {f"system/{name}": value for name, value in monitor.aggregate_metrics().items()}
        monitor.clear_metrics()
    with suppress(OSError):  # the stage itself reports a full disk
        outbox.post(run, "metrics", values=values, step=step)


def _watch_stage(run: str) -> None:
    """Waits for stdin to close with the stage, then sets an alarm in case the server hangs."""
    if not sys.stdin.buffer.read():
        outbox.post(run, "end", status="KILLED")
    signal.alarm(_LAST_S)


if __name__ == "__main__":
    main(sys.argv[1])
