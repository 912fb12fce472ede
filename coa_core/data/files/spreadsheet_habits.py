"""Rows of totals, negative numbers in brackets and dots between thousands."""

import re
from collections.abc import Sequence

from coa_core.data.files.record import excerpt
from coa_core.data.files.sources import Source
from coa_core.system.errors import UserError
from coa_core.types import Task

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


def is_total(task: Task) -> bool:
    """An id of "sum" may be a task's name, but one of "Total" is not."""
    named = "total" in task.id.lower() and _TOTAL.fullmatch(task.id) and len(task.question) < 20
    is_figure = any(re.search(r"\d", answer) for answer in task.answers)
    return is_figure and bool(named or _TOTAL.fullmatch(task.question))


def refuse_ambiguous(source: Source, tasks: Sequence[Task]) -> None:
    """A guess would grade right answers as wrong, and RL would learn from that."""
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
