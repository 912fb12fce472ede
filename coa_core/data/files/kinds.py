"""Whether short answers are mathematics, where no row says so."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from coa_core.data.files.answers import bare_number, is_number, is_prose
from coa_core.types import Task

Explained = tuple[Task, str]  # a task, and why it has its kind
ODD = "the answer is not mathematics, though most answers are"

_VALUE = r"[-+−]?[$€£¥₹]?[-−]?(?:(?!0\d)\d++(?:[.,/' ]\d++)*+|\.\d+|\d+(?::\d+)+)"
_QUANTITY = re.compile(  # 12 km, 11 (plums), 3,5 €, 4:20 pm
    rf"{_VALUE}(?: ?[^\W\d_A-Z][^\W\d]*+\.?| ?[%°$€£¥₹][CF]?| [A-Z][^\W\d]{{0,2}}\b"
    r"| ?\([^()\d]+\)|/[a-z]+|\^?(?<=[a-z^])[23]){0,4}"
)
_DELIMITED = re.compile(r"(?:\$++[^$]++\$++[,;. ]*+(?:(?:or|and) )?)++")
_TUPLE = re.compile(r"[(\[][-\d., /]+[)\]]|-?[\d.]+(?:, *-?[\d.]+)+")
_FUNCTION = re.compile(r"sqrt|sin|cos|tan|log|ln|exp|pi|[√π]")
_ALGEBRA = re.compile(r"[-+−]?(?:[\d.()*/^=<>≤≥×÷+−, -]|[a-z]{1,2}+(?![a-z]))++")
_OPERATION = re.compile(r"[\w)] ?(?:[+*/^×÷]|[=<>≤≥]=?) ?[-\w(]|\b[a-z] ?[-−] ?\d|\d ?[-−] ?[a-z]")
_DATE = re.compile(r"\d{1,4}([./])\d\d?\1\d{1,4}|\d{3}0s|[\d.]+\.\d+\.\d\d?")
_PLACEHOLDER = re.compile(r"n/?a|nan|null|tbd|[-–—?]+|#[a-z/0]+[!?]?", re.I)


def decide_kinds(rows: Sequence[Explained]) -> Iterator[Explained]:
    """One number among names is a year or a count, and a file of numbers is arithmetic.

    So the majority of a domain's rows decides, and the rows that differ are taken one by one.
    """
    fits = [not reason and all(map(_is_mathematics, task.answers)) for task, reason in rows]
    lead: Counter[str] = Counter()
    for (task, reason), fit in zip(rows, fits, strict=True):
        if task.kind == "math" or not (reason or _PLACEHOLDER.fullmatch(task.answers[0])):
            lead[task.domain] += 1 if fit or task.kind == "math" else -1
    for (task, reason), fit in zip(rows, fits, strict=True):
        if reason:
            yield task, reason
        elif lead[task.domain] > 0 and fit:
            yield _as_math(task), "most answers are numbers or formulas"
        elif lead[task.domain] > 0:
            yield replace(task, domain=task.domain or "math"), ODD
        elif all(map(_is_latex, task.answers)):
            yield _as_math(task), "the answer is LaTeX"
        else:
            yield task, "most answers are words"


def _as_math(task: Task) -> Task:
    return replace(task, kind="math", answers=tuple(map(bare_number, task.answers)))


def _is_latex(answer: str) -> bool:
    marked = re.search(r"\\(?:[a-z]{2,}\b|[%$])", answer) and not re.match(r"\w:\\|\\\\", answer)
    return bool(marked or _DELIMITED.fullmatch(answer)) and not is_prose(answer)


def _is_mathematics(answer: str) -> bool:
    answer = unicodedata.normalize("NFKC", answer).replace("⁄", "/")
    if is_number(answer) or _is_latex(answer) or answer in ("π", "∞"):
        return True
    if len(answer) > 200 or _DATE.fullmatch(answer) or _PLACEHOLDER.fullmatch(answer):
        return False
    symbols, functions = _FUNCTION.subn("1*", answer)
    is_algebra = _ALGEBRA.fullmatch(symbols) and (
        _OPERATION.search(symbols) or (functions and not answer.isalpha())
    )
    return bool(_QUANTITY.fullmatch(answer) or _TUPLE.fullmatch(answer) or is_algebra)
