"""Tasks on a database: a question, the database's name, and a gold query or a gold result."""

import json
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from coa_core.data.files.answers import Explained, final_value
from coa_core.data.files.code import has_tests
from coa_core.data.files.layouts import stated_kind, to_question
from coa_core.data.files.record import NAMES, Record, excerpt, typed, unpack
from coa_core.data.files.sources import Source
from coa_core.graders.sql import gold_rows
from coa_core.sql.catalogue import Catalogue, database_name, setup_for
from coa_core.sql.database import QueryError, is_query, query_in, words_of
from coa_core.system.errors import UserError
from coa_core.types import Task

_QUERIES = ("sql", "gold_sql", "gold_query", "sql_query", "query")
_RESULTS = ("result", "gold_result", "expected_result", "rows")


def sql_task(row: Record, source: Source, catalogue: Catalogue | None) -> Explained | None:
    """Returns the row's SQL task and why it is one, or None for a task of another kind."""
    if (stated := source.kind or stated_kind(row)) not in (None, "sql"):
        return None
    if not (reason := "it was stated" if stated else _why_sql(row, catalogue)):
        return None
    task = sql_question(row)
    task = task if source.use == "unlabelled" else _with_gold(row, task)
    if catalogue:
        _try_on_database(row, task, catalogue)
    return task, reason


def refuse_several_databases(source: Source, tasks: Iterable[Task], catalogue: Catalogue) -> None:
    if (names := sorted({database_name(task.setup) for task in tasks} - {""}))[1:]:
        raise UserError(
            f"{source} has questions on {excerpt(names[0])} and on {excerpt(names[1])}, but "
            f"{catalogue} is one database. Name a folder that has them all."
        )


def sql_question(row: Record) -> Task:
    """Returns the task without its gold. BIRD's `evidence`, a needed hint, is appended."""
    task, hint = to_question(row, "sql", "sql")[0], row.label("evidence")
    question = f"{task.question}\nHint: {hint}" if hint else task.question
    return replace(task, question=question, setup=setup_for(row.label("database")))


def _why_sql(row: Record, catalogue: Catalogue | None) -> str:
    """Returns why a row that states no kind is an `sql` task, or "" if it is not one."""
    _, query = _gold_query(row)
    if row.has("options") or has_tests(row):
        return ""
    if "from" in words_of(query) or (query and (catalogue or row.has("database"))):
        return "the answer is a query"
    if not catalogue:
        return ""
    if row.get("database", used=False):
        return "they name a database"
    worked_sum = final_value(str(row.get("answer", used=False)))
    return "there is one database" if catalogue.only and not worked_sum else ""


def _with_gold(row: Record, task: Task) -> Task:
    field, query = _gold_query(row)
    if not query:
        return replace(task, answers=_gold_results(row))
    row.own(field, "answer")
    return replace(
        task, answers=(query,), group=json.dumps([database_name(task.setup), *words_of(query)])
    )


def _try_on_database(row: Record, task: Task, catalogue: Catalogue) -> None:
    try:
        database = catalogue.of(task.setup)
    except UserError as error:
        advice = "" if database_name(task.setup) else " Give the row a `db_id`."
        raise row.error(f"{error}{advice}") from None
    try:
        for gold in task.answers:
            gold_rows(gold, database)
    except QueryError as error:
        raise row.error(
            f"the gold query fails: {str(error).rstrip('.')}. Mend it, or set `skip_broken: true`."
        ) from None


def _gold_query(row: Record) -> tuple[str, str]:
    """Returns the gold query's field and text. `query` is gold in Spider, else a question."""
    fields = {"": row.get("answer")} if row.is_mapped("answer") else {}
    for name, value in (fields or {n: row.own(n) for n in (*_QUERIES, *NAMES["answer"])}).items():
        if isinstance(value, str) and value is not row.get("question", used=False):
            text = row.as_text(value, "answer")
            if (is_query(text) or text.startswith("```")) and (query := query_in(text)):
                return name, query
    return "", ""


def _gold_results(row: Record) -> tuple[str, ...]:
    """Returns the right results as JSON. A flat list counts as one column and as one row."""
    named = [] if row.is_mapped("answer") else [n for n in _RESULTS if row.own(n) is not None]
    value: Any = unpack(typed(row.own(named[0], "answer") if named else row.get("answer")))
    if value is None or (isinstance(value, str) and not value.strip()):
        fields = (name for name in _QUERIES if row.own(name) is not row.get("question"))
        if given := next(filter(None, map(row.own, fields)), None):
            raise row.error(f"the gold query {excerpt(str(given))} is no SELECT statement.")
        raise row.error(
            f"no gold query or result among the fields {row.listing()}. Name its field, as in "
            "`columns: {answer: NAME}` or `--column answer=NAME`."
        )
    items = value if isinstance(value, list) else [value]
    items = [list(item.values()) if isinstance(item, dict) else item for item in items]
    if all(isinstance(item, list | tuple) for item in items):
        tables = [items]
    else:
        items = [row.as_text(item, "answer") if isinstance(item, str) else item for item in items]
        tables = [[[item] for item in items], [items]]
    if len({len(each) for each in tables[0]}) > 1:
        raise row.error("the rows of the gold result differ in length.")
    return tuple(dict.fromkeys(json.dumps(rows, default=str) for rows in tables))
