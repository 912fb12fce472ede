"""Folders in shared memory, which are removed however the process ends."""

import os
import shutil
import tempfile
from pathlib import Path

from coa_core.system.processes import Child

ROOT = Path("/dev/shm")
SMALLEST = 1 << 28  # bytes. A disk writes less than this in no time.


class MemoryFolders:
    def __init__(self) -> None:
        self._made: dict[Path, Child] = {}
        self._reserved = 0

    def reserve(self, size: int) -> Path | None:
        """None if it is not worth it, or if there is no room for an old and a new version."""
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
