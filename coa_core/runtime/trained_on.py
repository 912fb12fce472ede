"""A model's folder has the marks of the questions that it was trained on, so none is scored."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path

import polars as pl

from coa_core.data.overlap import Question, marks, overlaps
from coa_core.data.tables import read_table, write_table
from coa_core.system.errors import UserError
from coa_core.system.processes import rank
from coa_core.types import Task

log = logging.getLogger(__name__)
_FILE = "trained_on.parquet"


def record_training(folder: Path, start: str, questions: Iterable[Question] = ()) -> None:
    """Adds the questions to those of the model that training started from."""
    if rank() == 0:
        known = pl.concat([_recorded([start]), marks(questions)]).drop("id").unique()
        write_table(known.sort(known.columns), folder / _FILE)


def unseen_by(sources: Iterable[str], tasks: Sequence[Task]) -> list[Task]:
    """The tasks that none of these models was trained on."""
    if (known := _recorded(sources)).is_empty():
        return list(tasks)
    seen = overlaps(marks(Question.of(task.problem) for task in tasks), known)
    if tasks and len(seen) == len(tasks):
        raise UserError(f"The model was trained on all {len(tasks)} tasks. Score it on others.")
    if seen:
        log.warning(
            "The model was trained on %d of the %d tasks, such as %r. They are left out.",
            *(len(seen), len(tasks), min(seen)),
        )
    return [task for task in tasks if task.id not in seen]


def _recorded(sources: Iterable[str]) -> pl.DataFrame:
    files = [file for source in sources if (file := Path(source, _FILE)).is_file()]
    tables = (read_table(file).select(pl.lit("").alias("id"), pl.all()) for file in files)
    return pl.concat([marks([]), *tables])
