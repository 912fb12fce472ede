"""Parquet tables that carry their format version, and the splits that are stored in them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Self

import polars as pl
from pyarrow import ArrowInvalid, parquet
from pydantic import TypeAdapter

from coa_core.system.errors import UserError
from coa_core.types import Problem, Task

_FORMAT = 1
_PART_ROWS = 1024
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


class TableWriter:
    """Writes a table in parts. A schema casts each part, and lets a table have no rows."""

    def __init__(
        self, path: Path, schema: pl.Schema | None = None, notes: Mapping[str, str] | None = None
    ) -> None:
        self._notes = {"coa_format": str(_FORMAT), **(notes or {})}
        self._path, self._schema, self.rows = path, schema, 0
        self._writer: parquet.ParquetWriter | None = None

    def __enter__(self) -> Self:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.unlink(missing_ok=True)  # MLflow's outbox may hold a link to it
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._schema and not self._writer and not kind:
            self.add(self._schema.to_frame())
        if self._writer:
            self._writer.close()
        if kind:  # Once closed, a partial table would pass for a whole one.
            self._path.unlink(missing_ok=True)

    def add(self, part: pl.DataFrame) -> None:
        if self._schema:
            part = part.select(self._schema.names()).cast(self._schema)
        table = part.to_arrow()
        if self._writer is None:
            schema = table.schema.with_metadata(self._notes)
            self._writer = parquet.ParquetWriter(self._path, schema, compression="zstd")
        self._writer.write_table(table, _PART_ROWS)
        self.rows += len(part)


def write_table(table: pl.DataFrame, path: Path) -> None:
    with TableWriter(path) as writer:
        writer.add(table)


def read_table(path: Path, *columns: str) -> pl.DataFrame:
    with _opened(path):
        return pl.read_parquet(path, columns=list(columns) or None)


def read_parts(path: Path) -> Iterator[pl.DataFrame]:
    """Yields the table's row groups. A table with none yields one empty frame."""
    with _opened(path) as file:
        if not file.num_row_groups:
            yield pl.DataFrame(file.read())
        for number in range(file.num_row_groups):
            yield pl.DataFrame(file.read_row_group(number))


def count_rows(path: Path) -> int:
    with _opened(path) as file:
        return file.metadata.num_rows


def write_tasks(tasks: Sequence[Task], path: Path) -> None:
    rows = TypeAdapter(Sequence[Task]).dump_python(tasks, mode="json")
    # A column that holds only the default is left out, so such a split keeps its checksum.
    mark = {"decimal_mark": _TEXT} if any(task.decimal_mark != "." for task in tasks) else {}
    group = {"group": _TEXT} if any(task.group for task in tasks) else {}
    write_table(pl.DataFrame(rows, schema=_PROBLEM | _GOLD | mark | _setup(tasks) | group), path)


@dataclass(frozen=True)
class StoredTasks:
    """A split on disk, which is read in parts and never held in memory all at once."""

    path: Path
    left_out: frozenset[str] = frozenset()  # ids to skip, each of which must be in the split

    def __len__(self) -> int:
        return count_rows(self.path) - len(self.left_out)

    def __iter__(self) -> Iterator[Task]:
        for part in read_parts(self.path):
            rows = [row for row in part.to_dicts() if row["id"] not in self.left_out]
            yield from TypeAdapter(list[Task]).validate_python(rows)

    def by_label(self) -> tuple["StoredTasks", "StoredTasks"]:
        """Returns the tasks that can be graded, and then the others."""
        ids: dict[bool, set[str]] = {True: set(), False: set()}
        for task in self:
            ids[task.labelled].add(task.id)
        labelled, bare = (replace(self, left_out=frozenset(ids[each])) for each in (False, True))
        return labelled, bare


def load_tasks(path: Path) -> list[Task]:
    return list(StoredTasks(path))


def write_problems(tasks: Sequence[Task], path: Path, answers_digest: str = "") -> None:
    """Writes the questions alone. The digest makes the file change when their answers do."""
    with TableWriter(path, notes={"answers_sha256": answers_digest}) as table:
        rows = [asdict(_without_answers(task).problem) for task in tasks]
        table.add(pl.DataFrame(rows, schema=_PROBLEM | _setup(tasks)))


def load_problems(path: Path) -> list[Problem]:
    return TypeAdapter(list[Problem]).validate_python(read_table(path).to_dicts())


@contextmanager
def _opened(path: Path) -> Iterator[parquet.ParquetFile]:
    try:
        with parquet.ParquetFile(path) as file:
            version = (file.metadata.metadata or {}).get(b"coa_format", b"none").decode()
            if version != str(_FORMAT):
                raise UserError(
                    f"{path} has format {version}, and this version reads format {_FORMAT}. "
                    "Upgrade the package, or make the file again with `dvc repro --force`."
                )
            yield file
    except (OSError, ArrowInvalid, pl.exceptions.PolarsError) as error:
        raise UserError(f"Cannot read {path} ({error}). Run `dvc repro` to make it.") from error


def _setup(tasks: Sequence[Task]) -> dict[str, pl.Struct]:
    column = pl.Struct({"columns": _TEXT, "rewarded": pl.Boolean})
    return {"setup": column} if any(task.setup for task in tasks) else {}


def _without_answers(task: Task) -> Task:
    setup = task.setup and replace(task.setup, rewarded=False)
    return replace(task, answers=(), tests=None, setup=setup)
