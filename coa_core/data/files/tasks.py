"""The tasks of a file or of a Hugging Face data set."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from coa_core.data.files.answers import bare_number, is_formula
from coa_core.data.files.domains import usual_domain
from coa_core.data.files.layouts import to_task
from coa_core.data.files.record import BrokenRecord
from coa_core.data.files.rows import read_rows
from coa_core.data.files.sources import Source
from coa_core.system.errors import UserError
from coa_core.types import Task

_log = logging.getLogger(__name__)


def read_tasks(source: Source) -> list[Task]:
    """In file order, with unique ids. A row that makes no task is an error, or else is logged."""
    tasks = list(islice(_tasks(source), source.limit))
    if not tasks:
        raise UserError(f"{source} holds no tasks. Check that it is the right file.")
    # One number among names is a year or a count; a whole file of numbers is arithmetic.
    if source.kind is None and all(map(_may_be_math, tasks)):
        tasks = [replace(t, kind="math", answers=(bare_number(t.answers[0]),)) for t in tasks]
    return [
        replace(task, id=name, domain=source.domain or task.domain or usual_domain(task.kind))
        for task, name in zip(tasks, _unique_ids(tasks), strict=True)
    ]


def _tasks(source: Source) -> Iterator[Task]:
    attachments = 0
    for row in read_rows(source):
        if row.label("file_name") and (attachments := attachments + 1) == 1:
            _log.warning("%s names an attached file. Models never see attachments.", row.where)
        try:
            yield to_task(row, source.kind)
        except BrokenRecord as error:
            if not source.skip_broken:
                raise
            _log.warning("Skipped %s", error)


def _may_be_math(task: Task) -> bool:
    unplaced = task.kind in ("text", "math") and task.domain in ("", "math")
    return unplaced and len(task.answers) == 1 and is_formula(task.answers[0])


def _unique_ids(tasks: list[Task]) -> Iterator[str]:
    seen: set[str] = set()
    for position, task in enumerate(tasks):
        name = task.id or str(position)
        while name in seen:
            name = f"{name}#{position}"
        seen.add(name)
        yield name
