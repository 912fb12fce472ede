"""Splits on disk."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import polars as pl
from pydantic import TypeAdapter

from coa_core.data.tables import read_table, write_table
from coa_core.types import Problem, Task

_TEXT, _TEXTS = pl.String(), pl.List(pl.String)
_PROBLEM = {"id": _TEXT, "question": _TEXT, "kind": _TEXT, "domain": _TEXT}
_TESTS = {"checks": _TEXT, "entry_point": _TEXT, "stub": _TEXT, "stdin": _TEXTS, "stdout": _TEXTS}
_GOLD = {
    "answers": _TEXTS,
    "difficulty": _TEXT,
    "options": _TEXTS,
    "tolerance": pl.Float64(),
    "tests": pl.Struct(_TESTS),
}


def write_tasks(tasks: Sequence[Task], path: Path) -> None:
    rows = TypeAdapter(Sequence[Task]).dump_python(tasks, mode="json")
    write_table(pl.DataFrame(rows, schema=_PROBLEM | _GOLD), path)


def load_tasks(path: Path) -> list[Task]:
    return TypeAdapter(list[Task]).validate_python(read_table(path).to_dicts())


def write_problems(tasks: Sequence[Task], path: Path) -> None:
    """Questions alone: the file holds no answer that its reader could use."""
    write_table(pl.DataFrame([asdict(task.problem) for task in tasks], schema=_PROBLEM), path)


def load_problems(path: Path) -> list[Problem]:
    return [Problem(**row) for row in read_table(path).to_dicts()]
