"""What SQLite and PostgreSQL have in common: tables, results and failed queries."""

from typing import Any, NamedTuple, Protocol

ONLY_SELECT = "only one SELECT statement can be run."
MOST_BYTES = 64 << 20  # of one result

Row = tuple[Any, ...]


class QueryError(Exception):
    """The query's own fault, which its writer is shown. A database that fails is an `Outage`."""


class Column(NamedTuple):
    name: str
    references: tuple[str, str] | None = None  # The table and column of a foreign key.


class Table(NamedTuple):
    name: str
    columns: list[Column]


class Result(NamedTuple):
    columns: list[str]
    rows: list[Row]
    has_more: bool  # Whether rows beyond the limit were left unread.


class Database(Protocol):
    """Its methods block, and may be called from several threads."""

    @property
    def dialect(self) -> str: ...

    @property
    def tables(self) -> list[Table]: ...

    @property
    def digests(self) -> list[str]:
        """They change when the database does, as far as that can be seen."""

    def quoted(self, name: str) -> str:
        """The name as a query must spell it."""

    def run(self, query: str, max_rows: int) -> Result: ...


def too_slow(seconds: float) -> QueryError:
    return QueryError(f"the query took more than {seconds:g} seconds.")


def fetch(cursor: Any, max_rows: int) -> Result:
    rows, size = list[tuple[Any, ...]](), 0
    for row in cursor:
        if len(rows) == max_rows:
            return Result([each[0] for each in cursor.description], rows, True)
        size += sum(len(value) if isinstance(value, str | bytes) else 8 for value in row)
        if size > MOST_BYTES:
            raise QueryError(f"the result is larger than {MOST_BYTES >> 20} MB.")
        rows.append(tuple(row))
    return Result([each[0] for each in cursor.description], rows, False)
