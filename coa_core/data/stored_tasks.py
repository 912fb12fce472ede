"""Splits on disk."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import polars as pl
from pydantic import TypeAdapter

from coa_core.data.tables import TableWriter, count_rows, read_parts, read_table, write_table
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


def _setup(tasks: Sequence[Task]) -> dict[str, pl.Struct]:
    column = pl.Struct({"columns": _TEXT, "rewarded": pl.Boolean})
    return {"setup": column} if any(task.setup for task in tasks) else {}


def write_tasks(tasks: Sequence[Task], path: Path) -> None:
    rows = TypeAdapter(Sequence[Task]).dump_python(tasks, mode="json")
    # A column that holds only the default is left out, so such a split keeps its checksum.
    mark = {"decimal_mark": _TEXT} if any(task.decimal_mark != "." for task in tasks) else {}
    group = {"group": _TEXT} if any(task.group for task in tasks) else {}
    write_table(pl.DataFrame(rows, schema=_PROBLEM | _GOLD | mark | _setup(tasks) | group), path)


@dataclass(frozen=True)
class StoredTasks:
    """A split that is never in memory all at once."""

    path: Path
    left_out: frozenset[str] = frozenset()  # ids, all of which the split has

    def __len__(self) -> int:
        return count_rows(self.path) - len(self.left_out)

    def __iter__(self) -> Iterator[Task]:
        for part in read_parts(self.path):
            rows = [row for row in part.to_dicts() if row["id"] not in self.left_out]
            yield from TypeAdapter(list[Task]).validate_python(rows)

    def by_label(self) -> tuple["StoredTasks", "StoredTasks"]:
        """Those that can be graded, and the others."""
        ids: dict[bool, set[str]] = {True: set(), False: set()}
        for task in self:
            ids[task.labelled].add(task.id)
        labelled, bare = (replace(self, left_out=frozenset(ids[each])) for each in (False, True))
        return labelled, bare


def load_tasks(path: Path) -> list[Task]:
    return list(StoredTasks(path))


def write_problems(tasks: Sequence[Task], path: Path, answers_digest: str = "") -> None:
    """Questions alone. The digest makes the file change when their answers do."""
    with TableWriter(path, notes={"answers_sha256": answers_digest}) as table:
        rows = [asdict(without_answers(task).problem) for task in tasks]
        table.add(pl.DataFrame(rows, schema=_PROBLEM | _setup(tasks)))


def without_answers(task: Task) -> Task:
    setup = task.setup and replace(task.setup, rewarded=False)
    return replace(task, answers=(), tests=None, setup=setup)


def load_problems(path: Path) -> list[Problem]:
    return TypeAdapter(list[Problem]).validate_python(read_table(path).to_dicts())
