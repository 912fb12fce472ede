"""What the supervisor is told about one run."""

import functools
import importlib.resources
import itertools
import marshal
import os
import sys
from contextlib import suppress
from pathlib import Path
from types import CodeType

from coa_core.sandbox.isolation import PACKAGES, PYTHON, READABLE, Isolation
from coa_core.sandbox.settings import SandboxSettings

SCRATCH_BYTES = 64 * 2**20

_BOOT = "import marshal; code, job = marshal.loads(open({}, 'rb').read()); exec(code); main(job)"
_runs = itertools.count()


def wall_limit_s(settings: SandboxSettings) -> float:
    """However busy the machine is."""
    return 5 * settings.timeout_s + 1


def interpreter(job_fd: int) -> list[str]:
    return [PYTHON, "-S", "-P", "-B", "-X", "utf8", "-c", _BOOT.format(job_fd)]


def environment(home: str) -> dict[str, str]:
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


def encode_job(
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
        "wall_s": wall_limit_s(settings),
        "limits": limits,
        # An id that no account and no concurrent run has.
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
    """Without a user namespace, the process limit counts all that the user is running."""
    count = 0
    for process in Path("/proc").iterdir():
        with suppress(OSError):
            if (
                process.name.isdigit()
                and (tasks := (process / "task").stat()).st_uid == os.getuid()
            ):
                count += tasks.st_nlink - 2
    return count
