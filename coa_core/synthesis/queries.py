"""Draws queries of many shapes over a database's real columns, values and foreign keys."""

import random
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple

from coa_core.sql.database import Database, QueryError, Row

_SAMPLED_ROWS, _LONGEST_VALUE, _MOST_ROWS = 200, 40, 10_000
_TRIES = 60  # for one query
_KEY = re.compile(r"(?i:(^|_| )id$)|[a-z]I[Dd]$|(?i:^\w{1,9}id$)")


class Query(NamedTuple):
    text: str
    difficulty: str
    values: list[str]  # which the question must state
    rows: list[Row]


class _Column(NamedTuple):
    table: str  # as a query spells them
    name: str
    values: list[Any]
    is_key: bool

    @property
    def is_number(self) -> bool:
        return all(isinstance(value, int | float | Decimal) for value in self.values)

    @property
    def repeats(self) -> bool:
        return len(set(self.values)) < len(self.values)


class _Unfit(Exception):
    """The table has no column or no neighbour that this shape needs."""


@dataclass(frozen=True)
class QuerySampler:
    database: Database
    _columns: dict[str, list[_Column]] = field(default_factory=dict)

    def draw(self, table: str, rng: random.Random) -> Query | None:
        """Returns a query about the table that finds something, or None after many tries."""
        for _ in range(_TRIES):
            ((difficulty, shape, _),) = rng.choices(_SHAPES, [weight for *_, weight in _SHAPES])
            parts = _Parts(self, self.database.quoted(table), rng)
            with suppress(_Unfit, QueryError):
                result = self.database.run(text := shape(parts), _MOST_ROWS)
                found = any(cell not in (None, 0, "") for row in result.rows for cell in row)
                if found and not result.has_more and not (parts.is_tied and parts.is_tied()):
                    return Query(text, difficulty, parts.values, result.rows)
        return None

    def columns(self, table: str) -> list[_Column]:
        if table not in self._columns:
            self._columns[table] = list(self._sampled(table))
        return self._columns[table]

    @cached_property
    def links(self) -> list[tuple[str, str, str, str]]:
        """Returns each foreign key: its table and column, and those that it refers to."""
        quoted = self.database.quoted
        names = {table.name.lower(): quoted(table.name) for table in self.database.tables}
        return [
            (quoted(table.name), quoted(own), names[to[0].lower()], quoted(to[1]))
            for table in self.database.tables
            for own, to in table.columns
            if to and names.get(to[0].lower(), quoted(table.name)) != quoted(table.name)
        ]

    def _sampled(self, table: str) -> Iterator[_Column]:
        """Yields the columns that hold short values, which a person could ask by."""
        result = self.database.run(f"SELECT * FROM {table}", _SAMPLED_ROWS)
        keys = {pair for link in self.links for pair in (link[:2], link[2:])}
        for name, cells in zip(result.columns, zip(*result.rows, strict=True), strict=False):
            values = [cell for cell in cells if _is_plain(cell)]
            if len(values) * 2 > sum(cell not in (None, "") for cell in cells):
                spelt = self.database.quoted(name)
                yield _Column(
                    table, spelt, values, (table, spelt) in keys or bool(_KEY.search(name))
                )


def _is_plain(value: Any) -> bool:
    text = str(value)
    is_short = 0 < len(text) <= _LONGEST_VALUE and text.isprintable() and text == text.strip()
    return is_short and not isinstance(value, bytes | list | dict | None)


@dataclass
class _Parts:
    """The pieces of one query. No column is drawn twice, and all are qualified after a join."""

    sampler: QuerySampler
    table: str
    rng: random.Random
    values: list[str] = field(default_factory=list)
    is_tied: Callable[[], bool] | None = None
    _used: list[_Column] = field(default_factory=list)
    _joined: bool = False

    def column(self, fits: Callable[[_Column], bool], table: str = "") -> _Column:
        own = self.sampler.columns(table or self.table)
        if not (free := [each for each in own if fits(each) and each not in self._used]):
            raise _Unfit
        self._used.append(column := self.rng.choice(free))
        return column

    def spelt(self, column: _Column) -> str:
        return f"{column.table}.{column.name}" if self._joined else column.name

    def shown(self, table: str = "", most: int = 2) -> str:
        """Returns one to `most` columns to select. The first is text where there is any."""
        try:
            columns = [self.column(lambda c: not c.is_key and not c.is_number, table)]
        except _Unfit:
            columns = [self.column(lambda c: True, table)]
        with suppress(_Unfit):
            for _ in range(self.rng.choice([0, 0, *range(1, most)])):
                columns.append(self.column(lambda c: not c.is_key, table))
        return ", ".join(map(self.spelt, columns))

    def measure(self, table: str = "") -> str:
        return self.spelt(self.column(lambda c: c.is_number and not c.is_key, table))

    def category(self, table: str = "") -> str:
        return self.spelt(self.column(lambda c: c.repeats and not c.is_number, table))

    def totals(self, table: str = "") -> str:
        measure = self.measure(table)
        functions = self.rng.sample(["AVG", "MAX", "MIN", "SUM"], self.rng.choice([1, 1, 2]))
        return ", ".join(f"{function}({measure})" for function in functions)

    def condition(self, table: str = "", column: _Column | None = None) -> str:
        column = column or self.column(lambda c: not (c.is_key and c.is_number), table)
        name, value = self.spelt(column), self.rng.choice(column.values)
        if column.is_number:
            sign = self.rng.choice([">", ">", "<", "<", "=", ">="])
            return f"{name} {sign} {self.literal(value if sign == '=' else _rounded(value))}"
        words = re.findall(r"[^\W\d_]{3,}", value) if isinstance(value, str) else []
        if words[1:] and self.rng.random() < 0.15:
            self.values.append(word := self.rng.choice(words))
            return f"{name} LIKE '%{word}%'"
        return f"{name} {'!=' if self.rng.random() < 0.08 else '='} {self.literal(value)}"

    def two_of_a_kind(self, table: str = "") -> tuple[str, str]:
        column = self.column(lambda c: not c.is_number and len(set(c.values)) > 1, table)
        values = self.rng.sample(list(dict.fromkeys(column.values)), 2)
        first, second = (f"{self.spelt(column)} = {self.literal(value)}" for value in values)
        return first, second

    def literal(self, value: Any) -> str:
        is_number = type(value) in (int, float, Decimal)
        self.values.append(text := f"{value:.10g}" if type(value) is float else str(value))
        return text if is_number else "'{}'".format(text.replace("'", "''"))

    def first_by(self, order: str, source: str) -> str:
        """Returns the end of a query for one row. A tie for that place would make two answers."""
        ending = f"{source} ORDER BY {order}{self.rng.choice([' DESC', ' DESC', ' ASC'])}"

        def is_tied() -> bool:
            rows = self.sampler.database.run(f"SELECT {order} FROM {ending}", 2).rows
            return len(set(rows)) < 2 or rows[0][0] in (None, "")

        self.is_tied = is_tied
        return f"{ending} LIMIT 1"

    def join(self, to_child: bool | None = None, start: str = "") -> tuple[str, str, str, str]:
        """Returns a neighbour of the table, the clause that joins it, and the two keys."""
        start = start or self.table
        children = [(a, x, y) for a, x, b, y in self.sampler.links if b == start]
        parents = [(b, y, x) for a, x, b, y in self.sampler.links if a == start]
        found = children * (to_child is not False) + parents * (to_child is not True)
        if not (found := [each for each in found if each[0] != self.table]):
            raise _Unfit
        (other, theirs, ours), self._joined = self.rng.choice(found), True
        ours, theirs = f"{start}.{ours}", f"{other}.{theirs}"
        return other, f"JOIN {other} ON {ours} = {theirs}", ours, theirs


def _rounded(value: Any) -> Any:
    """Returns a threshold as a person would name it. A small whole number, or a year, stays."""
    if value == int(value) and abs(value) < 3000:
        return int(value)
    rounded = float(f"{value:.2g}")
    return int(rounded) if rounded.is_integer() else rounded


def _listing(q: _Parts) -> str:
    ordered = q.rng.random() < 0.5
    order = f" ORDER BY {q.measure()}{q.rng.choice([' ASC', ' DESC'])}" if ordered else ""
    return f"SELECT {q.shown(most=3)} FROM {q.table}{order}"


def _counting(q: _Parts) -> str:
    if (luck := q.rng.random()) < 0.3:
        return f"SELECT COUNT(DISTINCT {q.category()}) FROM {q.table}"
    return f"SELECT COUNT(*) FROM {q.table}" + (f" WHERE {q.condition()}" if luck < 0.8 else "")


def _totals(q: _Parts) -> str:
    totals = q.totals()
    where = f" WHERE {q.condition()}" if q.rng.random() < 0.5 else ""
    return f"SELECT {totals} FROM {q.table}{where}"


def _filtered(q: _Parts) -> str:
    where = q.condition()
    if q.rng.random() < 0.2:
        return f"SELECT DISTINCT {q.category()} FROM {q.table} WHERE {where}"
    return f"SELECT {q.shown()} FROM {q.table} WHERE {where}"


def _extreme(q: _Parts) -> str:
    ending = q.first_by(q.measure(), q.table)
    return f"SELECT {q.shown()} FROM {ending}"


def _two_conditions(q: _Parts) -> str:
    either = q.rng.random() < 0.5
    where = " OR ".join(q.two_of_a_kind()) if either else f"{q.condition()} AND {q.condition()}"
    return f"SELECT {q.rng.choice([q.shown(), 'COUNT(*)'])} FROM {q.table} WHERE {where}"


def _by_group(q: _Parts) -> str:
    group, figure = q.category(), "COUNT(*)" if q.rng.random() < 0.5 else q.totals()
    return f"SELECT {group}, {figure} FROM {q.table} GROUP BY {group}"


def _common_groups(q: _Parts) -> str:
    source = f"{q.table} GROUP BY {(group := q.category())}"
    return f"SELECT {group} FROM {_by_count(q, source)}"


def _beyond_the_mean(q: _Parts) -> str:
    measure, sign = q.measure(), q.rng.choice("><")
    mean = f"(SELECT AVG({measure}) FROM {q.table})"
    return f"SELECT {q.shown()} FROM {q.table} WHERE {measure} {sign} {mean}"


def _joined(q: _Parts) -> str:
    other, join, *_ = q.join()
    if (luck := q.rng.random()) < 0.2:
        return f"SELECT {q.shown(most=1)}, {q.shown(other, 1)} FROM {q.table} {join}"
    wanted = "COUNT(*)" if luck < 0.35 else q.totals() if luck < 0.5 else q.shown()
    return f"SELECT {wanted} FROM {q.table} {join} WHERE {q.condition(other)}"


def _counted_children(q: _Parts) -> str:
    _, join, key, _ = q.join(to_child=True)
    shown = q.shown()
    source = f"{q.table} {join} GROUP BY {key}" + f", {shown}" * (key not in shown.split(", "))
    if q.rng.random() < 0.3:
        return f"SELECT {shown}, COUNT(*) FROM {source}"
    return f"SELECT {shown} FROM {_by_count(q, source)}"


def _childless(q: _Parts) -> str:
    other, _, key, theirs = q.join(to_child=True)
    wanted = q.rng.choice([q.shown(), "COUNT(*)"])
    return f"SELECT {wanted} FROM {q.table} WHERE {key} NOT IN (SELECT {theirs} FROM {other})"


def _in_both(q: _Parts) -> str:
    other, join, *_ = q.join(to_child=True) if q.rng.random() < 0.5 else (q.table, "", "", "")
    select = f"SELECT {q.shown(most=1) if join else q.category()} FROM {q.table} {join}".strip()
    first, second = q.two_of_a_kind(other)
    return f"{select} WHERE {first} INTERSECT {select} WHERE {second}"


def _two_joins(q: _Parts) -> str:
    middle, first, *_ = q.join()
    far, second, *_ = q.join(to_child=False, start=middle)
    return f"SELECT {q.shown()} FROM {q.table} {first} {second} WHERE {q.condition(far)}"


def _by_count(q: _Parts, grouped: str) -> str:
    if q.rng.random() < 0.6:
        return q.first_by("COUNT(*)", grouped)
    return f"{grouped} HAVING COUNT(*) {q.rng.choice(['>', '>='])} {q.rng.choice([2, 2, 3])}"


# Each shape's difficulty and weight. A hard one weighs more, since fewer of its drafts are kept.
_SHAPES: tuple[tuple[str, Callable[[_Parts], str], int], ...] = (
    ("easy", _listing, 2),
    ("easy", _counting, 2),
    ("easy", _totals, 2),
    ("easy", _filtered, 2),
    ("medium", _extreme, 3),
    ("medium", _two_conditions, 1),
    ("medium", _by_group, 3),
    ("medium", _common_groups, 3),
    ("medium", _beyond_the_mean, 1),
    ("medium", _joined, 6),
    ("hard", _counted_children, 8),
    ("hard", _childless, 4),
    ("hard", _in_both, 3),
    ("hard", _two_joins, 4),
)
