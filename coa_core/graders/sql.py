"""Queries are graded and told apart by their results, never by their text."""

import asyncio
import hashlib
import json
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import groupby, islice, permutations, product
from typing import Any

from coa_core.sql.catalogue import Catalogue
from coa_core.sql.database import Database, QueryError, Row, orders_rows, query_in
from coa_core.types import Grade, Problem, Task

_MAX_ROWS = 1_000_000
_DIGITS = 10  # Sums that are taken in another order differ in their last digits.
_MAX_PERMUTATIONS = 720  # permutations that are tried of columns with the same values


async def grade_sql(task: Task, answer: str, catalogue: Catalogue | None) -> Grade:
    if catalogue is None:
        return Grade(None, "there is no database to run it on; name one in tools.sql")
    return await asyncio.to_thread(_grade, task, query_in(answer), catalogue.of(task.setup))


def gold_rows(gold: str, database: Database) -> list[Row]:
    return list(map(tuple, json.loads(gold))) if _is_result(gold) else _all_rows(gold, database)


async def result_key(problem: Problem, answer: str, catalogue: Catalogue) -> str | None:
    """Returns a vote key that is equal for the same rows, or None for no rows. Their order counts
    only if the query sets it."""

    def key(query: str) -> str | None:
        with suppress(QueryError):
            if rows := _all_rows(query, catalogue.of(problem.setup)):
                form = _canonical(rows, orders_rows(query), False)
                return hashlib.sha256(repr(form).encode()).hexdigest()
        return None

    return await asyncio.to_thread(key, query) if (query := query_in(answer)) else None


def _grade(task: Task, query: str | None, database: Database) -> Grade:
    try:
        golds = [gold_rows(gold, database) for gold in task.answers]
    except QueryError as error:
        return Grade(None, f"the gold query fails: {error}")
    if query is None:
        return Grade(False, "no query")
    try:
        rows = database.run(query, max(map(len, golds)) + 1).rows
    except QueryError as error:
        return Grade(False, f"the query fails: {error}"[:300])
    for gold, wanted in zip(task.answers, golds, strict=True):
        written = _is_result(gold)
        ordered = not written and orders_rows(gold)
        if _canonical(rows, ordered, written) == _canonical(wanted, ordered, written):
            return Grade(True)
    return Grade(False, "another result")


def _is_result(gold: str) -> bool:
    """Returns whether a gold answer is rows, as a JSON list of lists, and not a query."""
    return gold.startswith("[")


def _all_rows(query: str, database: Database) -> list[Row]:
    if (result := database.run(query, _MAX_ROWS)).has_more:
        raise QueryError(f"the result has more than {_MAX_ROWS:,} rows.")
    return result.rows


def _canonical(rows: Sequence[Row], ordered: bool, written: bool) -> list[tuple[str, ...]]:
    """Returns a form that ignores the order of columns, and of rows unless `ordered`."""
    columns = [[_value(value, written) for value in column] for column in zip(*rows, strict=True)]
    arranged = (list(zip(*order, strict=True)) for order in _orders(columns))
    return min(each if ordered else sorted(each) for each in islice(arranged, _MAX_PERMUTATIONS))


def _orders(columns: list[list[str]]) -> Iterator[list[list[str]]]:
    """Yields the columns sorted by their values, in every order of those that tie."""
    choices = []
    for _, tied in groupby(sorted(columns, key=sorted), sorted):
        copies = Counter(map(tuple, tied))
        orders = islice(permutations(copies), _MAX_PERMUTATIONS)
        choices.append([[list(c) for c in order for _ in range(copies[c])] for order in orders])
    return ([column for tied in chosen for column in tied] for chosen in product(*choices))


def _value(value: Any, written: bool) -> str:
    """Formats a cell so that 1 equals 1.0, and also '1' if the gold is `written` untyped."""
    if written and isinstance(value, str):
        with suppress(ValueError, RecursionError):
            number = json.loads(value)
            value = number if type(number) in (int, float) else value
    if isinstance(value, int) or (isinstance(value, float | Decimal) and _is_whole(value)):
        return str(int(value))
    if isinstance(value, float | Decimal):
        return f"{float(value):.{_DIGITS}g}"
    return "NULL" if value is None else f"'{value!s}"


def _is_whole(value: float | Decimal) -> bool:
    return math.isfinite(value) and value == int(value)
