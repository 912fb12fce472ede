"""One run from the caller's side: what the supervisor is told, and how the run ended."""

import functools
import importlib.resources
import itertools
import marshal
import os
import re
import selectors
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from types import CodeType
from typing import IO, Literal

from coa_core.sandbox.isolation import PACKAGES, PYTHON, READABLE, Isolation
from coa_core.sandbox.settings import SandboxSettings
from coa_core.system.errors import Outage

_LIMITS = {"time": "timed out", "output": "printed too much", "disk": "wrote too much to files"}
_FRAME = re.compile(r'^  File "(.*)", line (\d+).*\n(?: .*\n)*?(?=\S|  File)', re.MULTILINE)
SCRATCH_BYTES = 64 * 2**20

_BOOT = "import marshal; code, job = marshal.loads(open({}, 'rb').read()); exec(code); main(job)"
_runs = itertools.count()
_START_S = 30  # for the interpreter to start on an overloaded machine


@dataclass(frozen=True)
class Execution:
    stdout: str
    stderr: str
    exit_code: int | None  # negative for a signal; None when a limit stopped the program
    limit: Literal["time", "output", "disk"] | None = None

    @property
    def failure(self) -> str:
        """Says in one line what went wrong, and is empty if nothing did."""
        if self.exit_code is None:
            return _LIMITS[self.limit or "output"]
        if self.exit_code < 0:
            return f"killed by a signal: {signal.strsignal(-self.exit_code)}"
        if self.exit_code > 0:
            return _last_error(self.stderr) or f"exit status {self.exit_code}"
        return ""


class SupervisorSocket:
    """The socket to a run's supervisor. Any thread may hang up, which ends the run."""

    def __init__(self) -> None:
        self.ours, self.theirs = socket.socketpair()

    def hang_up(self) -> None:
        with suppress(OSError):
            self.ours.shutdown(socket.SHUT_WR)


def execute(
    code: str, stdin: str, settings: SandboxSettings, isolation: Isolation, line: SupervisorSocket
) -> Execution:
    with ExitStack() as stack:
        stack.enter_context(line.ours)
        stack.enter_context(line.theirs)
        scratch = ""
        command, inherited = list(isolation.bubblewrap), [line.theirs.fileno()]
        if not isolation.bubblewrap:
            folder = tempfile.TemporaryDirectory(prefix="coa-", ignore_cleanup_errors=True)
            scratch = stack.enter_context(folder)
        elif isolation.seccomp:
            inherited.append(stack.enter_context(_unnamed_file(isolation.seccomp)).fileno())
            command += ["--seccomp", str(inherited[-1])]
        job = _encode_job(code, settings, isolation, line.theirs.fileno(), scratch)
        inherited.append(stack.enter_context(_unnamed_file(job)).fileno())
        process = subprocess.Popen(
            command + _interpreter(inherited[-1]),
            stdin=stack.enter_context(_unnamed_file(stdin.encode(errors="replace"))),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=scratch or "/",
            env=_environment(scratch or "/tmp"),
            pass_fds=inherited,
            start_new_session=True,
        )
        stack.enter_context(process)
        stack.callback(line.hang_up)
        line.theirs.close()
        stdout, stderr, report = _collect(process, line, settings)

    def text(data: bytes) -> str:
        decoded = data[: settings.max_output_bytes].decode(errors="replace")
        return decoded.replace(scratch, "/tmp") if scratch else decoded

    started, _, ending = report.decode().partition(" ")
    if started != "started":
        raise Outage(f"the sandbox did not start: {_last_error(stderr.decode(errors='replace'))}")
    if len(stdout) + len(stderr) > settings.max_output_bytes:
        return Execution(text(stdout), text(stderr), None, "output")
    if ending == "full":
        return Execution(text(stdout), text(stderr), None, "disk")
    if ending in ("timeout", "stopped"):
        return Execution(text(stdout), text(stderr), None, "time")
    return Execution(text(stdout), text(stderr), int(ending or -signal.SIGKILL))


def _encode_job(
    code: str, settings: SandboxSettings, isolation: Isolation, line: int, scratch: str
) -> bytes:
    limits = {"RLIMIT_CORE": 0, "RLIMIT_FSIZE": SCRATCH_BYTES, "RLIMIT_NOFILE": 256}
    linux = sys.platform == "linux"
    if linux:
        counted_apart = isolation.bubblewrap or os.getuid() == 0
        supervisor = os.getuid() != 0
        others = supervisor + (0 if counted_apart else _threads_of_user())
        limits["RLIMIT_NPROC"] = settings.max_processes + others
        limits["RLIMIT_AS"] = settings.memory_mb * 2**20
    job = {
        "code": code,
        "line": line,
        "scratch": scratch,
        "timeout_s": settings.timeout_s,
        "wall_s": _wall_limit_s(settings),
        "limits": limits,
        # No account and no concurrent run has this user id.
        "user": 2**30 + os.getpid() % 2**19 * 1024 + next(_runs) % 1024,
        "confine": _compiled("confine.py") if linux and not isolation.bubblewrap else None,
        "restrictions": (READABLE, isolation.landlock, isolation.seccomp),
    }
    return marshal.dumps((_compiled("supervisor.py"), job))


@functools.cache
def _compiled(name: str) -> CodeType:
    source = importlib.resources.files("coa_core.sandbox").joinpath(name).read_bytes()
    return compile(source, "<sandbox>", "exec")


def _threads_of_user() -> int:
    """Counts the user's threads, which all count toward the limit without a user namespace."""
    count = 0
    for process in Path("/proc").iterdir():
        with suppress(OSError):
            if (
                process.name.isdigit()
                and (tasks := (process / "task").stat()).st_uid == os.getuid()
            ):
                count += tasks.st_nlink - 2
    return count


def _interpreter(job_fd: int) -> list[str]:
    return [PYTHON, "-S", "-P", "-B", "-X", "utf8", "-c", _BOOT.format(job_fd)]


def _environment(home: str) -> dict[str, str]:
    return {
        "HOME": home,
        "TMPDIR": home,
        "PATH": "/usr/bin:/bin",
        "PYTHONPATH": os.pathsep.join(PACKAGES),
        "PYTHONHASHSEED": "0",
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
        "MALLOC_ARENA_MAX": "1",  # else each thread takes 64 MB of the address space
    }


def _wall_limit_s(settings: SandboxSettings) -> float:
    """Returns the wall-clock limit, which holds however busy the machine is."""
    return 5 * settings.timeout_s + 1


def _unnamed_file(data: bytes) -> IO[bytes]:
    """Returns a file and not a pipe, since contest solutions stat their input and reopen it."""
    in_memory = hasattr(os, "memfd_create")
    file = os.fdopen(os.memfd_create("input"), "w+b") if in_memory else tempfile.TemporaryFile()  # noqa: SIM115
    file.write(data)
    file.seek(0)
    return file


def _collect(
    process: subprocess.Popen[bytes], line: SupervisorSocket, settings: SandboxSettings
) -> tuple[bytes, bytes, bytes]:
    assert process.stdout and process.stderr
    stdout, stderr, report = bytearray(), bytearray(), bytearray()
    deadline = time.monotonic() + _wall_limit_s(settings) + _START_S
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdout, selectors.EVENT_READ, stdout)
        selector.register(process.stderr, selectors.EVENT_READ, stderr)
        selector.register(line.ours, selectors.EVENT_READ, report)
        while selector.get_map():
            if time.monotonic() > deadline:
                process.kill()
                break
            for key, _ in selector.select(1):
                if not (chunk := os.read(key.fd, 2**16)):
                    selector.unregister(key.fileobj)
                    if key.data is report:  # only a process that got away can still write
                        deadline = time.monotonic() + 2
                elif key.data is report or len(stdout) + len(stderr) <= settings.max_output_bytes:
                    key.data.extend(chunk)
            if len(stdout) + len(stderr) > settings.max_output_bytes:
                line.hang_up()
    return bytes(stdout), bytes(stderr), bytes(report)


def _last_error(stderr: str) -> str:
    """Returns the last traceback's exception and program line, or else stderr's last line."""
    stderr = stderr[-(2**16) :]
    frames = list(_FRAME.finditer(stderr))
    if not frames:
        return stderr.strip().rpartition("\n")[2]
    error = stderr[frames[-1].end() :].partition("\n")[0].strip()
    lines = [frame[2] for frame in frames if frame[1] == "<code>"]
    return f"{error} (line {lines[-1]})" if lines else error
