"""A PostgreSQL database.

A query runs as a cursor, which only a single SELECT can be, in a read-only transaction that is
rolled back. A function could still read the server's files or end a session. PostgreSQL marks all
such functions as volatile, so a query that names one is refused, whatever the role may do.
"""

import hashlib
import re
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from itertools import groupby
from typing import Any

import psycopg

from coa_core.sql.database import ONLY_SELECT, Column, QueryError, Result, Table, fetch, too_slow
from coa_core.system.errors import Outage

_CONNECTIONS = 8
_FETCH_SIZE = 1000
_COLUMNS = """
SELECT c.oid::regclass::text, a.attname, k.confrelid::regclass::text, target.attname
FROM pg_class c
JOIN pg_namespace n ON n.oid = c.relnamespace
JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
LEFT JOIN LATERAL (
    SELECT confrelid, confkey[array_position(conkey, a.attnum)] AS attnum FROM pg_constraint
    WHERE conrelid = c.oid AND contype = 'f' AND a.attnum = ANY (conkey) ORDER BY oid LIMIT 1
) k ON true
LEFT JOIN pg_attribute target ON target.attrelid = k.confrelid AND target.attnum = k.attnum
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT c.relispartition
    AND n.nspname !~ '^(pg_|information_schema$)' AND has_schema_privilege(n.oid, 'USAGE')
    AND has_column_privilege(c.oid, a.attnum, 'SELECT')
ORDER BY 1, a.attnum"""
# The XML functions read a table whose name may be computed. The catalogues hold passwords.
_FORBIDDEN = """
SELECT lower(proname) FROM pg_proc
WHERE (provolatile = 'v' OR proname ~ '_to_xml') AND prorettype != 'trigger'::regtype
    AND NOT 'internal'::regtype = ANY (proargtypes) AND proname NOT IN ('random', 'clock_timestamp')
UNION SELECT relname FROM pg_class
WHERE relnamespace = 'pg_catalog'::regnamespace AND relkind IN ('r', 'v')
    AND NOT has_table_privilege('public', oid, 'SELECT')
UNION VALUES ('pg_user_mappings'), ('user_mapping_options'), ('_pg_user_mappings')"""
_KEYWORDS = "SELECT word FROM pg_get_keywords() WHERE catcode IN ('R', 'T')"


class Postgres:
    dialect = "PostgreSQL"

    def __init__(self, url: str, variable: str, timeout_s: float) -> None:
        self._url, self._variable, self._timeout_s = url, variable, timeout_s
        self._slots = threading.Semaphore(_CONNECTIONS)

    @cached_property
    def tables(self) -> list[Table]:
        """Lists the tables, named as the server spells them, with schema and quotes if needed."""
        return [
            Table(name, [Column(own, table and (table, to)) for _, own, table, to in columns])
            for name, columns in groupby(self._catalogue(_COLUMNS), lambda row: row[0])
        ]

    @property
    def digests(self) -> list[str]:
        """Hashes the schema alone, since reading every row could take hours."""
        return [hashlib.sha256(repr(self.tables).encode()).hexdigest()]

    def quoted(self, name: str) -> str:
        plain = re.fullmatch(r"[a-z_][a-z0-9_]*", name) and name not in self._keywords
        return name if plain or name in self._table_names else '"' + name.replace('"', '""') + '"'

    def run(self, query: str, max_rows: int) -> Result:
        self._refuse_forbidden(query)
        with self._connected() as connection:
            try:
                cursor = connection.cursor("query")
                with closing(cursor):
                    cursor.execute(query.encode())
                    return fetch(_Rows(cursor, max_rows + 1, self._timeout_s), max_rows)
            except psycopg.errors.QueryCanceled:
                raise too_slow(self._timeout_s) from None
            except (psycopg.Error, UnicodeError) as error:
                if connection.broken or isinstance(error, psycopg.errors.LockNotAvailable):
                    raise
                raise QueryError(_explained(error, query)) from None

    def _refuse_forbidden(self, query: str) -> None:
        """Refuses a forbidden name even in a string or comment, so no quoting can hide one."""
        if "\0" in query or re.search(r'u&"', query, re.I):
            raise QueryError(ONLY_SELECT)
        lowered = query.lower()
        if named := next((name for name in self._forbidden if _has_word(lowered, name)), None):
            raise QueryError(f"{named} may change or reveal more than tables, and cannot be used.")

    @cached_property
    def _forbidden(self) -> list[str]:
        return sorted(name for (name,) in self._catalogue(_FORBIDDEN))

    @cached_property
    def _keywords(self) -> set[str]:
        return {word for (word,) in self._catalogue(_KEYWORDS)}

    @cached_property
    def _table_names(self) -> set[str]:
        return {table.name for table in self.tables}

    def _catalogue(self, query: str) -> list[Any]:
        with self._connected() as connection:
            return connection.execute(query.encode()).fetchall()

    @contextmanager
    def _connected(self) -> Iterator[psycopg.Connection]:
        """Connects, and never commits. Driver messages may quote the URL, so none is shown."""
        limits = (
            "SELECT set_config('statement_timeout', %s, true), set_config('lock_timeout', %s, true)"
        )
        milliseconds = max(2, round(1000 * self._timeout_s))
        try:
            with self._slots, closing(psycopg.connect(self._url, connect_timeout=10)) as opened:
                opened.read_only = True
                opened.execute(limits, [str(milliseconds), str(milliseconds // 2)])
                yield opened
        except psycopg.Error as error:
            raise Outage(
                f"The database in ${self._variable} cannot be read ({type(error).__name__}). "
                f'Try it with `psql "${self._variable}"`.'
            ) from None


class _Rows:
    """Iterates over a cursor's rows, with one time limit for all the fetches."""

    def __init__(self, cursor: Any, wanted: int, timeout_s: float) -> None:
        self.description, self._cursor = cursor.description or [], cursor
        self._size, self._timeout_s = min(wanted, _FETCH_SIZE), timeout_s

    def __iter__(self) -> Iterator[Any]:
        deadline = time.monotonic() + self._timeout_s
        while rows := self._cursor.fetchmany(self._size):
            yield from rows
            if time.monotonic() > deadline:
                raise too_slow(self._timeout_s)


def _has_word(text: str, word: str) -> bool:
    return word in text and bool(re.search(rf"(?<![a-z_]){re.escape(word)}(?!\w)", text))


def _explained(error: Exception, query: str) -> str:
    if not isinstance(error, psycopg.Error) or not error.diag.message_primary:
        return str(error)
    if "multiple commands" in str(error) or not re.search(r"(?i)\b(select|values|table)\b", query):
        return ONLY_SELECT
    return ". ".join(filter(None, (error.diag.message_primary, error.diag.message_hint)))
