"""What SQLite and PostgreSQL have in common: queries as text, tables, results and failures."""

import re
from typing import Any, NamedTuple, Protocol

from coa_core.sandbox.fences import fences

ONLY_SELECT = "only one SELECT statement can be run."
_MAX_BYTES = 64 << 20  # in one result

Row = tuple[Any, ...]
_LANGUAGES = ("sql", "sqlite", "sqlite3", "postgres", "postgresql", "pgsql", "psql", "mysql")
_QUOTED = r"""'[^']*+'|"[^"]*+"|`[^`]*+`|\[[^\]\[]*+\]"""
_COMMENT = r"--[^\n]*+|/\*.*?(?:\*/|\Z)"
_TOKEN = re.compile(rf"{_QUOTED}|{_COMMENT}|\w++|\S", re.S)
_GAP = re.compile(rf"({_QUOTED})|(?:\s|{_COMMENT})++", re.S)
_OPENING = re.compile(r"[( ]*+(?:select\b|values ?\(|with .{1,300}? as (?:\w+ ){0,2}\()", re.I)


class QueryError(Exception):
    """The query is at fault, and its writer is shown why. A failing database is an `Outage`."""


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
    """A read-only database. Its methods block, and may be called from several threads."""

    @property
    def dialect(self) -> str: ...

    @property
    def tables(self) -> list[Table]: ...

    @property
    def digests(self) -> list[str]:
        """Returns hashes that change when the database does, as far as that can be seen."""

    def quoted(self, name: str) -> str:
        """Returns the name as a query must spell it."""

    def run(self, query: str, max_rows: int) -> Result: ...


def too_slow(seconds: float) -> QueryError:
    return QueryError(f"the query took more than {seconds:g} seconds.")


def fetch(cursor: Any, max_rows: int) -> Result:
    rows, size = list[tuple[Any, ...]](), 0
    for row in cursor:
        if len(rows) == max_rows:
            return Result([each[0] for each in cursor.description], rows, True)
        size += sum(len(value) if isinstance(value, str | bytes) else 8 for value in row)
        if size > _MAX_BYTES:
            raise QueryError(f"the result is larger than {_MAX_BYTES >> 20} MB.")
        rows.append(tuple(row))
    return Result([each[0] for each in cursor.description], rows, False)


def query_in(reply: str) -> str | None:
    """Returns the last `sql` fence, else the last plain fence or whole reply that is a query."""
    found = fences(reply)
    if marked := [fence.body for fence in found if fence.language in _LANGUAGES]:
        return marked[-1].strip() or None
    candidates = [reply.strip().strip("`"), *(f.body for f in found if not f.language)]
    return next((text.strip() for text in reversed(candidates) if is_query(text)), None)


def is_query(text: str) -> bool:
    return bool(_OPENING.match(on_one_line(text)))


def on_one_line(query: str) -> str:
    """Returns the query without its comments, its layout and a closing semicolon."""
    return _GAP.sub(lambda gap: gap[1] or " ", query).strip(" ;")


def words_of(query: str) -> list[str]:
    """Returns the query's tokens in lower case, without comments. Quotes are kept."""
    return _TOKEN.findall(on_one_line(query).lower())


def orders_rows(query: str) -> bool:
    """Looks for an ORDER BY outside brackets. One inside orders only a subquery or a window."""
    depth, words = 0, words_of(query)
    for at, word in enumerate(words):
        depth += (word == "(") - (word == ")")
        if not depth and words[at : at + 2] == ["order", "by"]:
            return True
    return False
