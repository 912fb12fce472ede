"""The two ways to confine the interpreter: bubblewrap, and what needs no install."""

import os
import site
import sys
from dataclasses import dataclass
from pathlib import Path

from coa_core.sandbox import confine
from coa_core.sandbox.seccomp import SIGNALS, WITHOUT_NAMESPACES, seccomp_filter

PYTHON = os.path.realpath(sys.executable)
PACKAGES = [path for path in site.getsitepackages() if Path(path).is_dir()]

_SYSTEM = ("/bin", "/lib", "/lib64", "/usr/bin", "/usr/lib", "/usr/lib64", "/usr/local/lib")
_INTERPRETER = (PYTHON, f"{sys.base_prefix}/lib", f"{sys.base_prefix}/{sys.platlibdir}")
# Never a whole prefix: projects and their data are often kept under one.
READABLE = [
    path
    for path in dict.fromkeys((*_SYSTEM, "/etc/ld.so.cache", *_INTERPRETER, *PACKAGES))
    if Path(path).exists()
]


@dataclass(frozen=True)
class Isolation:
    bubblewrap: tuple[str, ...] = ()  # the command, up to the program that it runs
    landlock: int = 0  # its version
    seccomp: bytes = b""


def with_bubblewrap(program: str, scratch_bytes: int) -> list[Isolation]:
    """Best first: before 0.7, bubblewrap cannot limit the size of a scratch folder."""
    command = [program, "--die-with-parent", "--as-pid-1", "--hostname", "sandbox"]
    command += [f"--unshare-{space}" for space in ("pid", "net", "ipc", "uts", "cgroup-try")]
    if os.getuid() == 0:
        # No user namespace, so that the program can become a real user with a process limit.
        command += ["--cap-drop", "ALL"]
        for capability in ("CAP_SETUID", "CAP_SETGID", "CAP_KILL"):
            command += ["--cap-add", capability]
    for path in READABLE:
        command += ["--dir", str(Path(path).parent), "--ro-bind", path, path]
    variants = []
    for size in (["--size", str(scratch_bytes)], []):
        scratch = ["--perms", "1777", *size, "--tmpfs"]
        # The scratch folder comes first, since the interpreter may live under /tmp.
        mounts = [*scratch, "/tmp", *command[1:], "--proc", "/proc", "--dev", "/dev"]
        mounts += [*scratch, "/dev/shm", "--chdir", "/tmp"]
        for path in ("/proc", "/dev", "/"):
            mounts += ["--remount-ro", path]
        variants.append(Isolation((program, *mounts), seccomp=seccomp_filter({})))
    return variants


def without_install() -> Isolation | None:
    """Landlock confines files, and seccomp the network. Without both there is no sandbox."""
    landlock = confine.landlock_version() if sys.platform == "linux" else 0
    signals = {} if landlock >= confine.SCOPES_SIGNALS else SIGNALS
    seccomp = seccomp_filter(WITHOUT_NAMESPACES | signals)
    return Isolation((), landlock, seccomp) if landlock and seccomp else None
