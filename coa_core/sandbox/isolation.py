"""The two ways to confine the interpreter: bubblewrap, and Landlock with a seccomp filter."""

import errno
import os
import platform
import site
import struct
import sys
from dataclasses import dataclass
from pathlib import Path

from coa_core.sandbox import confine

# Each machine has a column in the tables below, and an AUDIT_ARCH.
_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}

SystemCalls = dict[str, tuple[int, int | None]]

# fmt: off
_ALWAYS: SystemCalls = {
    "socket": (41, 198), "connect": (42, 203), "io_uring_setup": (425, 425),
    "ptrace": (101, 117), "process_vm_readv": (310, 270), "process_vm_writev": (311, 271),
    "pidfd_getfd": (438, 438), "unshare": (272, 97), "setns": (308, 268), "mount": (165, 40),
    "bpf": (321, 280), "perf_event_open": (298, 241), "userfaultfd": (323, 282),
    "keyctl": (250, 219), "add_key": (248, 217), "request_key": (249, 218),
    "open_by_handle_at": (304, 265),
    # These make memory that the address-space limit does not count, or that outlives the run.
    "memfd_create": (319, 279), "mq_open": (240, 180),
    "shmget": (29, 194), "shmat": (30, 196), "shmctl": (31, 195),
    "msgget": (68, 186), "msgsnd": (69, 189), "msgrcv": (70, 188), "msgctl": (71, 187),
    "semget": (64, 190), "semop": (65, 193), "semctl": (66, 191), "semtimedop": (220, 192),
}
# Namespaces would make these calls harmless, and Landlock does not cover them.
WITHOUT_NAMESPACES: SystemCalls = {
    "setsid": (112, 157), "setpgid": (109, 154),  # so that killing the group kills everything
    "setpriority": (141, 140), "sched_setaffinity": (203, 122), "sched_setscheduler": (144, 119),
    "chmod": (90, None), "fchmod": (91, 52), "fchmodat": (268, 53), "fchmodat2": (452, 452),
    "chown": (92, None), "fchown": (93, 55), "lchown": (94, None), "fchownat": (260, 54),
    "utime": (132, None), "utimes": (235, None), "futimesat": (261, None), "utimensat": (280, 88),
    "setxattr": (188, 5), "lsetxattr": (189, 6), "fsetxattr": (190, 7), "setxattrat": (463, 463),
    "removexattr": (197, 14), "lremovexattr": (198, 15), "fremovexattr": (199, 16),
    "removexattrat": (466, 466), "truncate": (76, 45),
}
SIGNALS: SystemCalls = {
    "kill": (62, 129), "tkill": (200, 130), "tgkill": (234, 131), "rt_sigqueueinfo": (129, 138),
    "rt_tgsigqueueinfo": (297, 240), "pidfd_send_signal": (424, 424),
}
# fmt: on
_CLONE, _CLONE3, _SOCKETPAIR, _PRLIMIT = (56, 220), 435, (53, 199), (302, 261)

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_NUMBER, _ARCH, _ARGUMENTS = 0, 4, 16  # offsets in struct seccomp_data
_ALLOW, _ERRNO = 0x7FFF0000, 0x00050000
PYTHON = os.path.realpath(sys.executable)
PACKAGES = [path for path in site.getsitepackages() if Path(path).is_dir()]

_SYSTEM = ("/bin", "/lib", "/lib64", "/usr/bin", "/usr/lib", "/usr/lib64", "/usr/local/lib")
_INTERPRETER = (PYTHON, f"{sys.base_prefix}/lib", f"{sys.base_prefix}/{sys.platlibdir}")
# No whole prefix is readable, since projects and their data are often kept under one.
READABLE = [
    path
    for path in dict.fromkeys((*_SYSTEM, "/etc/ld.so.cache", *_INTERPRETER, *PACKAGES))
    if Path(path).exists()
]


@dataclass(frozen=True)
class Isolation:
    bubblewrap: tuple[str, ...] = ()  # the command, up to the program that it runs
    landlock: int = 0  # the Landlock version, or 0 if it is not used
    seccomp: bytes = b""


def with_bubblewrap(program: str, scratch_bytes: int) -> list[Isolation]:
    """Returns the variants to try, best first: before 0.7, bwrap cannot limit scratch size."""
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
        variants.append(Isolation((program, *mounts), seccomp=_seccomp_filter({})))
    return variants


def without_install() -> Isolation | None:
    """Returns Landlock for files with seccomp for the network, or None if either is missing."""
    landlock = confine.landlock_version() if sys.platform == "linux" else 0
    signals = {} if landlock >= confine.SCOPES_SIGNALS else SIGNALS
    seccomp = _seccomp_filter(WITHOUT_NAMESPACES | signals)
    return Isolation((), landlock, seccomp) if landlock and seccomp else None


def _seccomp_filter(also: SystemCalls) -> bytes:
    """Returns the BPF program, or b"" on a system whose call numbers are not listed here."""
    if sys.platform != "linux" or platform.machine() not in _MACHINES:
        return b""
    column, arch = _MACHINES[platform.machine()]
    allow, refuse = _op(_RETURN, _ALLOW), _op(_RETURN, _ERRNO | errno.EPERM)
    program = [_op(_LOAD, _ARCH), _op(_IF_EQUAL, arch, 1), refuse]
    program += [_op(_LOAD, _NUMBER), _op(_IF_AT_LEAST, 0x40000000, 0, 1), refuse]  # the x32 ABI
    for numbers in (_ALWAYS | also).values():
        if (number := numbers[column]) is not None:
            program += [_op(_IF_EQUAL, number, 0, 1), refuse]
    # clone3 hides its flags from a filter. On ENOSYS, libc uses clone.
    program += [_op(_IF_EQUAL, _CLONE3, 0, 1), _op(_RETURN, _ERRNO | errno.ENOSYS)]
    for call, argument, bits in (
        (_CLONE, 0, 0x10000000),  # a new user namespace
        (_SOCKETPAIR, 1, 0x2),  # datagram sockets, which can send to any named socket
        (_PRLIMIT, 0, 0xFFFFFFFF),  # another process
    ):
        program += [_op(_IF_EQUAL, call[column], 0, 4), _op(_LOAD, _ARGUMENTS + 8 * argument)]
        program += [_op(_IF_ANY_BIT, bits, 0, 1), refuse, allow]
    return b"".join([*program, allow])


def _op(code: int, value: int, skip_if: int = 0, skip_else: int = 0) -> bytes:
    return struct.pack("HBBI", code, skip_if, skip_else, value)
