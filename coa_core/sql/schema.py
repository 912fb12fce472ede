"""A database's tables as a model reads them, and what they can tell about a failed query."""

import difflib
import re
from collections.abc import Iterable, Sequence
from itertools import pairwise

from coa_core.sql.database import Database, Table, words_of

LOOK_UP = "DESCRIBE"
_HOW_TO_LOOK_UP = f"To see the columns of some, send `{LOOK_UP} name, name` as a query."
_UNKNOWN_NAME = re.compile(r"(no such column|no such table|ambiguous column name): (.+)")
_SUGGESTIONS = 2


def schema_text(database: Database, max_chars: int) -> str:
    """Returns a line for each table, or if that is too long, as many table names as fit."""
    heading = f"Tables of the {database.dialect} database:\n"
    if len(whole := _lines(database, database.tables)) <= max_chars:
        return heading + whole
    names = ", ".join(database.quoted(table.name) for table in database.tables)
    if len(names) > max_chars:
        names = names[: max_chars + 2].rpartition(", ")[0]
        names += f", and others, of {len(database.tables)} in all. A part of a name finds them"
    return f"{heading}{names}.\n{_HOW_TO_LOOK_UP}"


def is_abridged(schema: str) -> bool:
    return schema.endswith(_HOW_TO_LOOK_UP)


def described(database: Database, names: str) -> str:
    """Describes the table of each name, or else those with it in their or a column's name."""
    found: dict[str, Table] = {}
    for name in filter(None, map(_bare, names.split(","))):
        exact = [table for table in database.tables if _bare(table.name) == name]
        named = [table for table in database.tables if name in table.name.lower()]
        holding = [t for t in database.tables if any(name in c.name.lower() for c in t.columns)]
        found |= {table.name: table for table in exact or named or holding}
    return _lines(database, found.values()) or "Error: no table or column has such a name."


def hint(database: Database, query: str, error: str) -> str:
    """Suggests near names, so a model can mend a query. SQLite only says a name is unknown."""
    if not (unknown := _UNKNOWN_NAME.match(error)):
        return ""
    quoted, (owner, _, name) = database.quoted, map(_bare, unknown[2].rpartition("."))
    if unknown[1] == "no such table":
        return _did_you_mean(_closest(name, [(t.name, quoted(t.name)) for t in database.tables]))
    words = list(map(_bare, words_of(query)))
    joined = {word for before, word in pairwise(words) if before in ("from", "join")}
    tables = sorted(database.tables, key=lambda table: table.name.lower() not in joined)
    columns = [(table.name, column.name) for table in tables for column in table.columns]
    if unknown[1] == "ambiguous column name":
        if owner:
            return ". Its table is joined twice."
        columns = [(table, own) for table, own in columns if table.lower() in joined]
    elif any((table.lower(), own.lower()) == (owner, name) for table, own in columns):
        return ". Its table has an alias." if owner in joined else ". Its table is not joined."
    return _did_you_mean(
        _closest(name, [(own, f"{quoted(t)}.{quoted(own)}") for t, own in columns])
    )


def _did_you_mean(names: Sequence[str]) -> str:
    return f". Did you mean {' or '.join(names)}?" if names else ""


def _closest(name: str, known: Sequence[tuple[str, str]]) -> list[str]:
    """Returns the spellings of the nearest `known` (name, spelling). The first wins a tie."""
    if same := [spelt for own, spelt in known if own.lower() == name]:
        return same[:_SUGGESTIONS]
    near = difflib.get_close_matches(name, {own.lower() for own, _ in known}, _SUGGESTIONS, 0.5)
    return [next(spelt for own, spelt in known if own.lower() == each) for each in near]


def _bare(name: str) -> str:
    return name.strip(" \n;\"'`[]").lower()


def _lines(database: Database, tables: Iterable[Table]) -> str:
    """Writes a line for each table, and the foreign keys as the conditions that join on them."""
    quoted, lines, keys = database.quoted, list[str](), list[str]()
    for table, columns in ((quoted(table.name), table.columns) for table in tables):
        lines.append(f"{table}({', '.join(quoted(column.name) for column in columns)})")
        keys += (
            f"{table}.{quoted(own)} = {'.'.join(map(quoted, to))}" for own, to in columns if to
        )
    return "\n".join(lines + [f"Foreign keys: {', '.join(keys)}"] * bool(keys))
