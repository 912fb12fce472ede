"""The tasks of a file or of a Hugging Face data set."""

import logging
import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from coa_core.data.files.domains import usual_domain
from coa_core.data.files.explanation import Explanation
from coa_core.data.files.kinds import Explained, decide_kinds
from coa_core.data.files.layouts import to_task
from coa_core.data.files.record import BrokenRecord
from coa_core.data.files.rows import read_rows
from coa_core.data.files.sources import Source
from coa_core.system.errors import UserError
from coa_core.types import Task

_log = logging.getLogger(__name__)


def read_tasks(source: Source, *, quiet: bool = False) -> list[Task]:
    """In file order, with unique ids. A row that makes no task is an error, or else is logged.

    Unless it is `quiet`, this says on standard error how the source was understood.
    """
    explanation = Explanation(source)
    rows = list(decide_kinds(list(islice(_tasks(source, explanation), source.limit))))
    if not rows:
        raise UserError(f"{source} holds no tasks. Check that it is the right file.")
    if not quiet:
        print(*explanation.lines(rows), sep="\n", file=sys.stderr)
    explanation.warn(rows)
    tasks = [task for task, _ in rows]
    return [
        replace(
            task,
            id=name,
            domain=source.domain or task.domain or usual_domain(task.kind),
            decimal_mark=source.decimal_mark,
        )
        for task, name in zip(tasks, _unique_ids(tasks), strict=True)
    ]


def _tasks(source: Source, explanation: Explanation) -> Iterator[Explained]:
    attachments = 0
    for row in read_rows(source):
        if row.label("file_name") and (attachments := attachments + 1) == 1:
            _log.warning("%s names an attached file. Models never see attachments.", row.where)
        try:
            task, reason = to_task(row, source.kind, source.decimal_mark)
        except BrokenRecord as error:
            if not source.skip_broken:
                raise
            _log.warning("Skipped %s", error)
        else:
            explanation.add(row, task)
            yield task, reason


def _unique_ids(tasks: list[Task]) -> Iterator[str]:
    seen: set[str] = set()
    for position, task in enumerate(tasks):
        name = task.id or str(position)
        while name in seen:
            name = f"{name}#{position}"
        seen.add(name)
        yield name
