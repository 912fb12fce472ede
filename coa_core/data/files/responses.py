"""The files that `coa ask --file` and `coa grade` read: questions, and responses to tasks."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from coa_core.data.files import limits
from coa_core.data.files.decoding import read_text, split_lines
from coa_core.data.files.layouts import asked, to_task
from coa_core.data.files.record import BrokenRecord, Record, excerpt
from coa_core.data.files.rows import read_rows
from coa_core.data.files.sources import FileSource
from coa_core.data.files.sql import sql_question
from coa_core.system.errors import UserError
from coa_core.types import Problem, Task

_EXAMPLE = 'Each row is like {"index": 0, "response": "…"}.'


class Response(NamedTuple):
    position: int  # the task's index in its file
    text: str
    error: str = ""  # why the model could not be asked


def read_questions(path: Path) -> list[Problem]:
    if path.suffix.lower() == ".txt":
        lines = split_lines(path, read_text(path, None, limits.TASK_FILE_BYTES))
        texts = filter(None, (line.replace("\xa0", " ").strip() for line in lines))
        problems = [Problem(str(n), line, "text", "") for n, line in enumerate(texts)]
    else:
        rows = read_rows(FileSource(path=path, use="test"))
        problems = [_problem(row, position) for position, row in enumerate(rows)]
    if not problems:
        raise UserError(f"{path} holds no questions. Check that it is the right file.")
    return problems


def read_responses(path: Path, tasks: Sequence[Task]) -> list[Response]:
    places: dict[tuple[str, str], int] = {}
    for position, task in enumerate(tasks):
        for key in ((task.id, task.question), (task.id, ""), ("", task.question)):
            places.setdefault(key, position)
    rows = read_rows(FileSource(path=path, use="test"), ("index", "response", "id", "answer"))
    responses = [
        _named(row, places) if row.has("id") and not row.has("index") else _indexed(row, len(tasks))
        for row in rows
    ]
    if not responses:
        raise UserError(f"{path} holds no responses. {_EXAMPLE}")
    return responses


def _problem(row: Record, position: int) -> Problem:
    if row.label("db_id"):
        task = sql_question(row)
        return replace(task.problem, id=task.id or str(position))
    try:
        task, _ = to_task(row, None)
        return Problem(task.id or str(position), task.question, task.kind, task.domain)
    except BrokenRecord:
        if row.has("options") or not row.label("question"):
            raise
        return Problem(row.label("id") or str(position), asked(row), "text", row.label("domain"))


def _indexed(row: Record, task_count: int) -> Response:
    if not row.has("index"):
        raise row.error(f'there is no "index". {_EXAMPLE}')
    whole = re.fullmatch(r"([0-9]{1,18})(?:\.0+)?", row.label("index"))
    if not whole or int(whole[1]) >= task_count:
        raise row.error(
            f'"index" is {excerpt(row.label("index"))}, but must be a whole number from 0 to '
            f"{task_count - 1}, the task's position in its file."
        )
    return Response(int(whole[1]), _response(row))


def _named(row: Record, places: dict[tuple[str, str], int]) -> Response:
    """Finds the task by question as well as id: ids may repeat, or number another file."""
    name, question = row.label("id"), row.label("question")
    position = places.get((name, question), places.get(("", question)))
    if position is None:
        raise row.error(
            f"the task file has no task {excerpt(name)}{' with this question' * bool(question)}. "
            "Grade against the file that was asked."
        )
    if row.has("response") or not row.has("answer"):
        return Response(position, _response(row))
    # The answer is already taken out of its transcript. Null means that the model gave none.
    return Response(position, row.verbatim(row.own("answer"), "answer"), row.label("error"))


def _response(row: Record) -> str:
    if not row.has("response"):
        raise row.error(f'there is no "response". {_EXAMPLE}')
    if isinstance(text := row.get("response"), list | dict | bool | None):
        raise row.error('"response" must be text. Use "" where the model gave none.')
    return row.verbatim(text, "response")
