"""Writes the files that a stage resumes from, so each is whole or absent and damage is noticed."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from coa_core.system.digests import sha256_of


@contextmanager
def sealing(path: Path) -> Iterator[BinaryIO]:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        with _seal(path).open("w") as seal:
            print(sha256_of(partial).hex(), end="", file=seal, flush=True)
            os.fsync(seal.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def is_whole(path: Path) -> bool:
    present = path.is_file() and _seal(path).is_file()
    return present and _seal(path).read_bytes() == sha256_of(path).hex().encode()


def _seal(path: Path) -> Path:
    return path.with_name(f"{path.name}.sha256")
