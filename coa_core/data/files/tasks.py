"""The tasks of a file or of a Hugging Face data set."""

import hashlib
import logging
import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from coa_core.data.files import limits, sql
from coa_core.data.files.code import has_tests
from coa_core.data.files.decoding import read_text, split_lines
from coa_core.data.files.domains import usual_domain
from coa_core.data.files.explanation import Explanation
from coa_core.data.files.folders import parts_of, suffix_of
from coa_core.data.files.kinds import Explained, decide_kinds
from coa_core.data.files.layouts import to_question, to_task
from coa_core.data.files.record import BrokenRecord, Record, plain_name, typed
from coa_core.data.files.rows import read_rows
from coa_core.data.files.sources import FileSource, Source
from coa_core.data.files.spreadsheet_habits import is_total, refuse_ambiguous
from coa_core.rollouts.tool_specs import as_json
from coa_core.sql.catalogue import Catalogue
from coa_core.system.errors import UserError
from coa_core.types import Setup, Task

_log = logging.getLogger(__name__)


def read_tasks(
    source: Source,
    *,
    quiet: bool = False,
    for_environment: bool = False,
    databases: Catalogue | None = None,
) -> list[Task]:
    """In file order, with unique ids. A row that makes no task is an error, or else is logged.

    Unless it is `quiet`, this says on standard error how the source was understood.
    `for_environment`, a task keeps its other columns and needs no answer.
    With `databases`, the gold query of every task of kind `sql` is tried.
    """
    return [
        replace(task, id=f"{name}/{task.id}") if name else task
        for name, part in parts_of(source).items()
        for task in _file_tasks(part, quiet, for_environment, databases)
    ]


def _file_tasks(
    source: Source, quiet: bool, for_environment: bool, databases: Catalogue | None
) -> list[Task]:
    explanation = Explanation(source)
    read = _tasks(source, explanation, for_environment, databases)
    rows = list(decide_kinds(list(islice(read, source.limit))))
    if not rows:
        raise UserError(f"{source} holds no tasks. Check that it is the right file.")
    refuse_ambiguous(source, [task for task, _ in rows])
    if not quiet:
        print(*explanation.lines(rows), sep="\n", file=sys.stderr)
    explanation.warn(rows)
    tasks = [task for task, _ in rows]
    if databases and databases.only:
        sql.refuse_several_databases(source, tasks, databases)
    return [
        replace(
            task,
            id=name,
            domain=source.domain or task.domain or usual_domain(task.kind),
            decimal_mark=source.decimal_mark,
        )
        for task, name in zip(tasks, _unique_ids(tasks), strict=True)
    ]


def _tasks(
    source: Source, explanation: Explanation, for_environment: bool, databases: Catalogue | None
) -> Iterator[Explained]:
    attachments = 0
    for row in _rows(source):
        if row.label("file_name") and (attachments := attachments + 1) == 1:
            _log.warning("%s names an attached file. Models never see attachments.", row.where)
        try:
            on_database = None if for_environment else sql.sql_task(row, source, databases)
            task, reason = on_database or _task(row, source, for_environment)
            task = _grouped(row, source, task)
        except BrokenRecord as error:
            if not source.skip_broken:
                raise
            _log.warning("Skipped %s", error)
        else:
            if is_total(task):
                _log.warning("%s is a row of totals, not a task, and is left out.", row.where)
                continue
            explanation.add(row, task)
            yield task, reason


def _rows(source: Source) -> Iterator[Record]:
    """Unlabelled questions may be plain text, with one a line."""
    if (
        source.use == "unlabelled"
        and isinstance(source, FileSource)
        and suffix_of(source.path) == ".txt"
    ):
        text = read_text(source.path, source.encoding, limits.TASK_FILE_BYTES)
        lines = enumerate(split_lines(source.path, text), 1)
        return (Record(f"{source}, line {n}", {"question": q}, {}) for n, q in lines if q.strip())
    return read_rows(source)


def _task(row: Record, source: Source, for_environment: bool) -> Explained:
    labelled = source.use != "unlabelled"
    by_state = source.kind == "state" or (
        row.get("answer", used=False) in (None, "") and not has_tests(row)
    )
    if labelled and not (for_environment and by_state):
        if source.kind == "state":
            raise UserError(f"{source}: tasks of kind `state` need tools.environment.")
        task, reason = to_task(row, source.kind, source.decimal_mark)
    else:
        task, reason = to_question(row, source.kind, "state" if for_environment else "text")
    if not for_environment:
        return task, reason
    others = [name for name in row.names if row.used.get(plain_name(name)) != "answer"]
    columns = {name: typed(row.own(plain_name(name), "environment")) for name in others}
    return replace(task, setup=Setup(as_json(columns), labelled)), reason


def _grouped(row: Record, source: Source, task: Task) -> Task:
    """A group is named by a hash, so that results can name it and hold no gold answer."""
    value = task.group
    if source.group:
        if plain_name(source.group) not in map(plain_name, row.names):
            raise row.error(f"`group` names {source.group!r}, but the fields are {row.listing()}.")
        value = " ".join(row.as_text(row.own(plain_name(source.group), "group"), "group").split())
    return replace(task, group=value and hashlib.blake2b(value.encode(), digest_size=6).hexdigest())


def _unique_ids(tasks: list[Task]) -> Iterator[str]:
    seen: set[str] = set()
    for position, task in enumerate(tasks):
        name = task.id or str(position)
        while name in seen:
            name = f"{name}#{position}"
        seen.add(name)
        yield name
