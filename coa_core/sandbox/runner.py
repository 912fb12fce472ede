"""Run untrusted Python."""

import asyncio
import functools
import logging
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

from coa_core.sandbox.isolation import Isolation, with_bubblewrap, without_install
from coa_core.sandbox.job import SCRATCH_BYTES
from coa_core.sandbox.process import SupervisorSocket, execute
from coa_core.sandbox.result import Run
from coa_core.sandbox.settings import SandboxSettings
from coa_core.system.errors import Outage, UserError
from coa_core.system.processes import local_world

logger = logging.getLogger(__name__)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Sandbox:
    """One fresh interpreter a call, and one call a core. It belongs to no event loop."""

    def __init__(self, settings: SandboxSettings) -> None:
        self.settings = settings
        self._isolation, problem = _choose(shutil.which("bwrap"))
        if problem and settings.require_isolation:
            raise UserError(
                f"require_isolation is set, but {problem}. Install bubblewrap (`apt install "
                "bubblewrap`) and allow it to make namespaces, or set require_isolation to false."
            )
        if problem:
            _warn_once(problem, self._isolation.gaps)
        cores = max(1, usable_cores() // local_world())  # a stage's processes share the node
        self._threads = ThreadPoolExecutor(cores, thread_name_prefix="sandbox")

    @property
    def isolated(self) -> bool:
        return bool(self._isolation.bubblewrap)

    async def run(self, code: str, stdin: str = "") -> Run:
        """Whatever the program does gives a `Run`. Raises `Outage` if it could not be started."""
        lines: list[
            SupervisorSocket
        ] = []  # opened only when its turn comes, to spare file descriptors
        cancelled = False

        def work() -> Run:
            try:
                lines.append(SupervisorSocket())
                if cancelled:
                    lines[0].hang_up()
                return execute(code, stdin, self.settings, self._isolation, lines[0])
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
def _choose(bwrap: str | None) -> tuple[Isolation, str]:
    """The strongest isolation that works here, and why it is not bubblewrap."""
    problem = "bubblewrap is not installed"
    for isolation in with_bubblewrap(bwrap, SCRATCH_BYTES) if bwrap else []:
        if not (failure := _try(isolation)):
            return isolation, ""
        problem = f"bubblewrap does not work here ({failure})"
    weaker = without_install()
    return next((isolation for isolation in weaker if not _try(isolation)), weaker[0]), problem


def _try(isolation: Isolation) -> str:
    try:
        return execute(
            "import zlib, keyword", "", SandboxSettings(), isolation, SupervisorSocket()
        ).failure
    except (Outage, OSError) as error:
        return str(error)


@functools.cache
def _warn_once(problem: str, gaps: str) -> None:
    logger.warning(
        "Model-written code runs with weaker confinement, because %s. It can still %s. "
        "Install bubblewrap for full isolation.",
        problem,
        gaps,
    )
