"""The tasks of a file or of a Hugging Face data set."""

import hashlib
import logging
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from coa_core.data.files import limits, sql
from coa_core.data.files.answers import Explained, decide_kinds
from coa_core.data.files.code import has_tests
from coa_core.data.files.decoding import read_text, split_lines
from coa_core.data.files.domains import usual_domain
from coa_core.data.files.explanation import Explanation
from coa_core.data.files.layouts import to_question, to_task
from coa_core.data.files.record import BrokenRecord, Record, excerpt, plain_name, typed
from coa_core.data.files.rows import read_rows
from coa_core.data.files.sources import FileSource, Source, parts_of, suffix_of
from coa_core.rollouts.toolbox import as_json
from coa_core.sql.catalogue import Catalogue
from coa_core.system.errors import UserError
from coa_core.types import Setup, Task

_log = logging.getLogger(__name__)
_TOTAL = re.compile(
    r"\W*((grand|sub)\W?)?(totals?|sum|average|mean|count|summe|gesamt\w*|totale|合計|合计|总计|합계)"
    r"(( of)?( all| (question|row|answer|item|score|point|amount|task)s?| \([\w ]+\)))*[\s:=]*",
    re.I,
)
_BRACKETED = re.compile(r"[$€£]? ?\([$€£]?(\d+|\d{1,3}(,\d{3})+)(\.\d+)?\)%?")
_PAIR = re.compile(r"[(\[].*,")
_DOTTED = re.compile(r"[-$€£ ]*[1-9]\d{0,2}(\.\d{3})(?![\d.,])")
_DECIMAL_COMMA = re.compile(r"[-$€£ ]*([\d.]+,\d\d?(?![\d,])|\d+(\.\d{3}){2})")
_DECIMAL_POINT = re.compile(r"\d\.\d")


def read_tasks(
    source: Source,
    *,
    quiet: bool = False,
    for_environment: bool = False,
    databases: Catalogue | None = None,
) -> list[Task]:
    """Returns the tasks in file order, with unique ids. A broken row raises, or is skipped.

    Unless `quiet` is set, this prints on standard error how the source was understood. With
    `for_environment`, a task keeps its other columns and needs no answer. With `databases`, the
    gold query of every `sql` task is tried.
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
    tasks = [task for task, _ in rows]
    _refuse_ambiguous(source, tasks)
    if not quiet:
        print(*explanation.lines(rows), sep="\n", file=sys.stderr)
    explanation.warn(rows)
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
            if _is_total(task):
                _log.warning("%s is a row of totals, not a task, and is left out.", row.where)
                continue
            explanation.add(row, task)
            yield task, reason


def _rows(source: Source) -> Iterator[Record]:
    """Yields the source's rows. Unlabelled questions may be plain text, one on each line."""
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
    """Sets the task's group to a hash, so that results can name it and leak no gold answer."""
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


def _is_total(task: Task) -> bool:
    """Detects a spreadsheet's row of totals. The id "Total" marks one, but "sum" does not."""
    named = "total" in task.id.lower() and _TOTAL.fullmatch(task.id) and len(task.question) < 20
    is_figure = any(re.search(r"\d", answer) for answer in task.answers)
    return is_figure and bool(named or _TOTAL.fullmatch(task.question))


def _refuse_ambiguous(source: Source, tasks: Sequence[Task]) -> None:
    """Refuses ambiguous gold numbers, since RL would learn from answers graded on a guess."""
    golds = [task.answers[0] for task in tasks if task.kind == "math" and task.answers]
    has_pairs = any(_PAIR.match(gold) and not _BRACKETED.fullmatch(gold) for gold in golds)
    for gold in filter(_BRACKETED.fullmatch, golds):
        if not (has_pairs and "," in gold):
            raise UserError(
                f"{source}: the answer {excerpt(gold)} may be negative or not. Write it with a "
                "minus sign or without brackets, or set `kind: text` to compare it as it stands."
            )
    dotted = [found for gold in golds if (found := _DOTTED.match(gold))]
    if not dotted or "decimal_mark" in source.model_fields_set:
        return
    pointed = any(_DECIMAL_POINT.search(gold) and not _DOTTED.match(gold) for gold in golds)
    suspect = len(dotted) > 2 or any(found[1].endswith("0") for found in dotted)
    if any(map(_DECIMAL_COMMA.match, golds)) or (suspect and not pointed):
        raise UserError(
            f"{source}: the dot in the answer {excerpt(dotted[0].string)} may separate thousands "
            'or decimals. Set `decimal_mark` (or --decimal-mark) to "," if it separates '
            'thousands, and to "." if not.'
        )
