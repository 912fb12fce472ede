"""Runs untrusted Python."""

import asyncio
import functools
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

from coa_core.sandbox.isolation import Isolation, with_bubblewrap, without_install
from coa_core.sandbox.process import SCRATCH_BYTES, Execution, SupervisorSocket, execute
from coa_core.sandbox.settings import SandboxSettings
from coa_core.system.errors import Outage, UserError
from coa_core.system.processes import local_world


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Sandbox:
    """Runs each call in a fresh interpreter, one per core, and belongs to no event loop."""

    def __init__(self, settings: SandboxSettings) -> None:
        self.settings = settings
        self._isolation, self._problem = _choose(shutil.which("bwrap"))
        if self._problem and settings.require_isolation:
            raise UserError(
                f"require_isolation is set, but {self._problem}. Install bubblewrap (`apt install "
                "bubblewrap`) and allow it to make namespaces, or set require_isolation to false."
            )
        cores = max(1, usable_cores() // local_world())  # a stage's processes share the node
        self._threads = ThreadPoolExecutor(cores, thread_name_prefix="sandbox")

    @property
    def isolated(self) -> bool:
        return bool(self._isolation and self._isolation.bubblewrap)

    def _confinement(self) -> Isolation:
        """Returns the isolation, or raises. It is checked late, as a run may execute no code."""
        if not self._isolation:
            raise UserError(
                f"Model-written code cannot be confined here: {self._problem}, and the kernel "
                "does not offer Landlock and seccomp in its place. Install bubblewrap (`apt "
                "install bubblewrap`) and allow it to make namespaces, or use Linux 5.13 or later "
                "with Landlock. With no code to run, set tools.python to false."
            )
        return self._isolation

    async def run(self, code: str, stdin: str = "") -> Execution:
        """Returns a result whatever the program does. Raises `Outage` if it cannot start."""
        lines: list[SupervisorSocket] = []  # opened only in its turn, to spare file descriptors
        isolation, cancelled = self._confinement(), False

        def work() -> Execution:
            try:
                lines.append(SupervisorSocket())
                if cancelled:
                    lines[0].hang_up()
                return execute(code, stdin, self.settings, isolation, lines[0])
            except OSError as error:
                raise Outage(f"the sandbox did not start: {error}") from error

        future = self._threads.submit(work)
        try:
            return await asyncio.wrap_future(future)
        except asyncio.CancelledError:
            cancelled = True
            for line in lines:
                line.hang_up()
            if not future.cancel():
                await asyncio.gather(asyncio.wrap_future(future), return_exceptions=True)
            raise


@functools.cache
def _choose(bwrap: str | None) -> tuple[Isolation | None, str]:
    """Returns the strongest isolation that works here, and why it is not bubblewrap."""
    problem = "bubblewrap is not installed"
    for isolation in with_bubblewrap(bwrap, SCRATCH_BYTES) if bwrap else []:
        if not (failure := _probe(isolation)):
            return isolation, ""
        problem = f"bubblewrap does not work here ({failure})"
    fallback = without_install()
    return fallback if fallback and not _probe(fallback) else None, problem


def _probe(isolation: Isolation) -> str:
    try:
        return execute(
            "import zlib, keyword", "", SandboxSettings(), isolation, SupervisorSocket()
        ).failure
    except (Outage, OSError) as error:
        return str(error)
