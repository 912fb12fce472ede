"""Questions to be answered: a task file, with or without answers, or text with one a line."""

from dataclasses import replace
from pathlib import Path

from coa_core.data.files import limits
from coa_core.data.files.decoding import read_text, split_lines
from coa_core.data.files.layouts import asked, to_task
from coa_core.data.files.record import BrokenRecord, Record
from coa_core.data.files.rows import read_rows
from coa_core.data.files.sources import FileSource
from coa_core.data.files.sql import sql_question
from coa_core.system.errors import UserError
from coa_core.types import Problem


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
