"""Responses to be graded: rows of `index` and `response`, or what `coa ask --file` prints."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from coa_core.data.files.record import Record, excerpt
from coa_core.data.files.rows import read_rows
from coa_core.data.files.sources import FileSource
from coa_core.system.errors import UserError
from coa_core.types import Task

_EXAMPLE = 'Each row is like {"index": 0, "response": "…"}.'


class Response(NamedTuple):
    position: int  # of the task in its file
    text: str
    error: str = ""  # why the model could not be asked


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
    """The question decides where the id does not: ids may repeat, or count another file's rows."""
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
