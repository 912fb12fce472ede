"""Processes that run `symbolic`, since nothing can interrupt 9^9^9^9 from within."""

import asyncio
import json
import os
import queue
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from coa_core.sandbox.runner import usable_cores
from coa_core.system.errors import Outage
from coa_core.types import Grade

_CPU_LIMIT_S = 5.0
_MOST_WORKERS = 8

Worker = subprocess.Popen[str]


class MathWorkers:
    """Started when needed, and replaced when one dies. They belong to no event loop."""

    def __init__(self, cpu_limit_s: float = _CPU_LIMIT_S) -> None:
        self._cpu_limit_s = cpu_limit_s
        self._threads: ThreadPoolExecutor | None = None
        self._idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()

    async def compare(self, gold: str, offered: str, tolerance: float) -> Grade:
        if self._threads is None:
            self._threads = ThreadPoolExecutor(min(usable_cores(), _MOST_WORKERS), "math")
        request = json.dumps([gold, offered, tolerance, self._cpu_limit_s])
        return await asyncio.wrap_future(self._threads.submit(self._ask, request))

    def close(self) -> None:
        if self._threads is not None:
            self._threads.shutdown(cancel_futures=True)
            self._threads = None
        while not self._idle.empty():
            _end(self._idle.get())

    def _ask(self, request: str) -> Grade:
        # A second try tells an answer that kills workers from a worker that something else killed.
        for _ in range(2):
            try:
                worker = self._idle.get_nowait()
            except queue.Empty:
                worker = _start()
            assert worker.stdin and worker.stdout
            with suppress(BrokenPipeError):
                print(request, file=worker.stdin, flush=True)
            if reply := worker.stdout.readline():
                self._idle.put(worker)
                return Grade(*json.loads(reply))
            _end(worker)
            if worker.returncode == -signal.SIGPROF:
                return Grade(False, "timed out")
        return Grade(False, "the answer could not be evaluated")


def _start() -> Worker:
    try:
        worker = subprocess.Popen(
            [sys.executable, "-P", "-m", "coa_core.graders.symbolic"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONHASHSEED": "0"},
            start_new_session=True,  # Ctrl-C is for the caller
        )
    except OSError as error:
        raise Outage(f"a math worker did not start: {error}") from error
    assert worker.stdout
    if worker.stdout.readline() != "ready\n":
        _end(worker)
        raise Outage("a math worker did not start; its error is on standard error")
    return worker


def _end(worker: Worker) -> None:
    with suppress(BrokenPipeError), worker:
        worker.kill()
    worker.wait()
