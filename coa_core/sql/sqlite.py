"""An SQLite file. SQLite's own authoriser decides what a query may do, so no SQL is parsed here."""

import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache, cached_property
from pathlib import Path

from coa_core.sql.database import ONLY_SELECT, Column, QueryError, Result, Table, fetch, too_slow
from coa_core.system.digests import digest_of
from coa_core.system.errors import Outage

_READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_RECURSIVE)
# Full-text tables read `data_version` whenever they are searched.
_PRAGMAS = ("table_info", "table_xinfo", "table_list", "foreign_key_list", "data_version")
_UNSAFE_FUNCTIONS = ("load_extension", "fts3_tokenizer")
_FILE_ERRORS = ("BUSY", "LOCKED", "IOERR", "CORRUPT", "CANTOPEN", "NOTADB", "PROTOCOL")
_MAX_VALUE_BYTES = 16 << 20
_STEPS_BETWEEN_CHECKS = 1000


class Sqlite:
    dialect = "SQLite"

    def __init__(self, path: Path, timeout_s: float) -> None:
        self.path, self._timeout_s = path, timeout_s

    @cached_property
    def tables(self) -> list[Table]:
        listing = (
            "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') "
            "AND name NOT GLOB 'sqlite_*' ORDER BY rowid"
        )
        with self._connected() as connection:
            names = [name for (name,) in connection.execute(listing)]
            return [table for name in names if (table := _table(connection, name))]

    @property
    def digests(self) -> list[str]:
        """Hashes the file and its write-ahead log, which may still hold recent writes."""
        log = self.path.with_name(f"{self.path.name}-wal")
        files = [self.path, log] if log.is_file() and log.stat().st_size else [self.path]
        return [digest_of(file) for file in files]

    def quoted(self, name: str) -> str:
        return name if _is_plain(name) else '"' + name.replace('"', '""') + '"'

    def run(self, query: str, max_rows: int) -> Result:
        """Runs the query under a limit on CPU time, so that a busy machine fails no query."""
        with self._connected() as connection:
            deadline = time.thread_time() + self._timeout_s
            connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _MAX_VALUE_BYTES)
            connection.set_authorizer(_authorise)
            connection.set_progress_handler(
                lambda: time.thread_time() > deadline, _STEPS_BETWEEN_CHECKS
            )
            try:
                cursor = connection.execute(query)
                if cursor.description is None:
                    raise QueryError(ONLY_SELECT)
                return fetch(cursor, max_rows)
            except (sqlite3.Error, ValueError, MemoryError) as error:
                code = getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_")
                if code.startswith(_FILE_ERRORS):
                    raise
                if code == "INTERRUPT":
                    raise too_slow(self._timeout_s) from None
                refused = code == "AUTH" or "one statement" in str(error)
                raise QueryError(ONLY_SELECT if refused else str(error)) from None

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        address = f"{self.path.resolve().as_uri()}?mode=ro"
        try:
            with closing(sqlite3.connect(address, uri=True, isolation_level=None)) as connection:
                connection.text_factory = lambda value: value.decode(errors="backslashreplace")
                yield connection
        except sqlite3.Error as error:
            raise Outage(f"The database {self.path} cannot be read: {error}.") from None


def _authorise(action: int, first: str | None, second: str | None, *_: object) -> int:
    allowed = (
        action in _READING
        or (action == sqlite3.SQLITE_FUNCTION and second not in _UNSAFE_FUNCTIONS)
        or (action == sqlite3.SQLITE_PRAGMA and str(first).lower() in _PRAGMAS)
        # A table function such as json_each asks for this when it is first used, and never writes.
        or (action == sqlite3.SQLITE_UPDATE and first == "sqlite_master")
    )
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY


def _table(connection: sqlite3.Connection, name: str) -> Table | None:
    """Returns None for a broken view or a missing extension's table, which no query can read."""
    keys = """SELECT "from", "table", coalesce("to", (
        SELECT name FROM pragma_table_info("table") WHERE pk = seq + 1), 'rowid')
        FROM pragma_foreign_key_list(?)"""
    columns = "SELECT name FROM pragma_table_xinfo(?) WHERE hidden != 1"
    try:
        targets = {own.lower(): (table, to) for own, table, to in connection.execute(keys, [name])}
        found = [own for (own,) in connection.execute(columns, [name])]
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_ERROR:
            raise
        return None
    return Table(name, [Column(own, targets.get(own.lower())) for own in found])


@cache
def _is_plain(name: str) -> bool:
    """Asks SQLite whether a name needs no quotes, since Python cannot list its keywords."""
    if not re.fullmatch(r"[^\W\d]\w*", name):
        return False
    with closing(sqlite3.connect(":memory:")) as connection:
        try:
            query = f'SELECT {name} FROM (SELECT 7 AS "{name}")'
            return connection.execute(query).fetchone() == (7,)
        except sqlite3.Error:
            return False
