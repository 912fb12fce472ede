"""Files that are whole or absent, and whose damage is noticed: what a stage resumes from."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


def digest_of(path: Path) -> str:
    """Of a file, or of a folder's files and their names."""
    digest = hashlib.sha256()
    for each in [path] if path.is_file() else sorted(filter(Path.is_file, path.rglob("*"))):
        name = each.relative_to(path)
        if "__pycache__" not in name.parts:
            with each.open("rb") as file:
                digest.update(bytes(name) + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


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
            print(digest_of(partial), end="", file=seal, flush=True)
            os.fsync(seal.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def is_whole(path: Path) -> bool:
    present = path.is_file() and _seal(path).is_file()
    return present and _seal(path).read_bytes() == digest_of(path).encode()


def _seal(path: Path) -> Path:
    return path.with_name(f"{path.name}.sha256")
