"""The processes of a stage: none outlives the one that started it, and they share results."""

import ctypes
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NoReturn, TypeVar

T = TypeVar("T")
# The watcher's pipe closes when we die, and it then ends the whole process group.
_WATCHED = (
    'exec 3<&0; (trap "" TERM; read -r _ <&3; kill -TERM 0; sleep 10; kill -KILL 0) '
    '>/dev/null 2>&1 & exec "$@" </dev/null'
)
_GRACE_S = 40
ROOT = Path("/dev/shm")
SMALLEST = 1 << 28  # bytes; anything smaller is written to disk fast enough


class Child:
    """A command in a process group of its own."""

    def __init__(
        self,
        command: Sequence[str],
        env: Mapping[str, str],
        output: IO[str] | int | None = None,
        cwd: os.PathLike[str] | None = None,
    ) -> None:
        self.process = subprocess.Popen(
            ["sh", "-c", _WATCHED, "sh", *command],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output and subprocess.STDOUT,
            env=env,
            cwd=cwd,
            start_new_session=True,
            text=True,
            errors="replace",
        )

    def __enter__(self) -> "subprocess.Popen[str]":
        return self.process

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        """Ends the group. With piped output it also waits for descendants that hold the pipe."""
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(self.process.pid, signal.SIGTERM)
            self.process.communicate(timeout=20)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


def end_with_parent() -> None:
    """The parent's death, SIGTERM and SIGINT all raise KeyboardInterrupt, once and at once."""

    def interrupt(*_: object) -> NoReturn:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: None)
        signal.alarm(_GRACE_S)  # ends a clean-up that hangs
        raise KeyboardInterrupt

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, interrupt)
    if sys.platform == "linux":
        set_parent_death_signal = 1
        # A rank that waits for the others in native code would never run the handler.
        ending = signal.SIGKILL if under_torchrun() else signal.SIGTERM
        ctypes.CDLL(None).prctl(set_parent_death_signal, ending)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def under_torchrun() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ


def rank() -> int:
    return int(os.environ["RANK"]) if under_torchrun() else 0


def local_rank() -> int:
    return int(os.environ["LOCAL_RANK"]) if under_torchrun() else 0


def local_world() -> int:
    return int(os.environ["LOCAL_WORLD_SIZE"]) if under_torchrun() else 1


def node() -> int:
    return rank() // local_world()


def world() -> int:
    return int(os.environ["WORLD_SIZE"]) if under_torchrun() else 1


def all_gather(value: T, group: Any = None) -> list[T]:
    """Returns every process's value, once all of them have got here."""
    if world() == 1:
        return [value]
    from torch import distributed  # A client of endpoints does not load torch.

    values: list[Any] = [None] * world()
    distributed.all_gather_object(values, value, group)
    return values


def barrier() -> None:
    all_gather(None)


class MemoryFolders:
    def __init__(self) -> None:
        self._made: dict[Path, Child] = {}
        self._reserved = 0

    def reserve(self, size: int) -> Path | None:
        """Makes a folder in RAM, unless `size` is small or an old and a new copy won't fit."""
        if size < SMALLEST or not os.access(ROOT, os.W_OK):
            return None
        if shutil.disk_usage(ROOT).free < self._reserved + 2 * size:
            return None
        self._reserved += size
        folder = Path(tempfile.mkdtemp(prefix="coa-", dir=ROOT))
        remover = ["sh", "-c", """trap 'rm -rf "$0"' TERM; sleep infinity & wait""", str(folder)]
        self._made[folder] = Child(remover, os.environ)
        return folder

    def remove(self) -> None:
        while self._made:
            folder, remover = self._made.popitem()
            shutil.rmtree(folder, ignore_errors=True)
            remover.stop()
        self._reserved = 0
