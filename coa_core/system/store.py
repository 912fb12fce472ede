"""Stores bytes by key in one SQLite file, which the processes of one machine may share."""

import errno
import logging
import os
import sqlite3
import weakref
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

_log = logging.getLogger(__name__)
_DAMAGED = ("SQLITE_CORRUPT", "SQLITE_NOTADB")


class Store:
    """A write that has returned survives a kill, and no crash leaves half of one.

    Values are compressed, and zlib's checksum makes a damaged one read as absent. Every other
    failure is an `OSError`.
    """

    def __init__(self, path: Path, table: str = "entries") -> None:
        self._path, self._table = path, table
        self._connection: sqlite3.Connection | None = None

    def get(self, key: bytes) -> bytes | None:
        with self._open() as db:
            found = db.execute(f"SELECT value FROM {self._table} WHERE key = ?", (key,)).fetchone()
        return self._unpacked(found[0]) if found else None

    def put(self, entries: Iterable[tuple[bytes, bytes]]) -> None:
        """Writes all of the entries, or none."""
        packed = [(key, zlib.compress(value, 1)) for key, value in entries]
        with self._open() as db, db:
            db.executemany(f"INSERT OR REPLACE INTO {self._table} VALUES (?, ?)", packed)

    def values(self) -> Iterator[bytes]:
        """Yields the values in the order in which they were written."""
        with self._open() as db:
            for (packed,) in db.execute(f"SELECT value FROM {self._table} ORDER BY rowid"):
                if (value := self._unpacked(packed)) is not None:
                    yield value

    def clear(self) -> None:
        with self._open() as db, db:
            db.execute(f"DELETE FROM {self._table}")

    def _unpacked(self, packed: bytes) -> bytes | None:
        try:
            return zlib.decompress(packed)
        except zlib.error:
            _log.warning("An entry of %s is damaged, so its work is done again.", self._path)
            return None

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            yield self._connection or self._connect()
        except sqlite3.Error as error:
            name = getattr(error, "sqlite_errorname", "")
            if name == "SQLITE_FULL":
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self._path)) from error
            advice = ". It is damaged: delete it" if name.startswith(_DAMAGED) else ""
            raise OSError(f"{self._path} cannot be used ({error}){advice}") from error

    def _connect(self) -> sqlite3.Connection:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        db = sqlite3.connect(self._path, timeout=60, check_same_thread=False)
        weakref.finalize(self, db.close)
        db.execute("PRAGMA journal_mode = WAL")  # readers never hold up the writer
        db.execute("PRAGMA synchronous = NORMAL")  # a write does not wait for the disk
        db.execute(f"CREATE TABLE IF NOT EXISTS {self._table} (key BLOB PRIMARY KEY, value BLOB)")
        self._connection = db
        return db
