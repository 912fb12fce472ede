"""Gold answers: lists of aliases, the last value of a worked solution, and their kind."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

from coa_core.data.files.record import Number, Record, excerpt, plain_name, unpack
from coa_core.types import Task

_NUMBER = re.compile(
    r"[-+−]?\$?(([1-9]\d{0,2}(,\d{3})+|[1-9]\d*|0)(\.\d+)?|\.\d+)([eE][-+]?\d{1,3})?%?"
)
_LISTS = re.compile("answers|aliases|targets|truths|golds|labels|references|accept")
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
_PLACEHOLDER = re.compile(
    r"n/?a|nan|null|tbd|todo|proof|not ?_?found|missing|see solution|[-–—?]+|#[a-z/0]+[!?]?", re.I
)


def gold_answers(row: Record, decimal_mark: str) -> tuple[str, ...]:
    value = row.get("answer")
    plural = any(
        value is row.own(name) for name in map(plain_name, row.names) if _LISTS.search(name)
    )
    if row.flat or plural:
        value = unpack_aliases(value)
    return _aliases(row, [value, unpack_aliases(row.get("answer_aliases"))], decimal_mark)


def unpack_aliases(value: Any) -> Any:
    """Parses a written-out list of strings. `[0, 1]` is an interval, and stays as it is."""
    inner = unpack(value)
    is_list = isinstance(inner, list) and all(isinstance(item, str) for item in inner)
    return inner if is_list else value


def is_placeholder(answer: str) -> bool:
    return bool(_PLACEHOLDER.fullmatch(answer))


def is_number(text: str) -> bool:
    """Returns whether the text is one number. With its leading zeros, `007` is a name."""
    return bool(_NUMBER.fullmatch(text))


def final_value(solution: str) -> str | None:
    """Returns what follows GSM8K's `####`, or the content of MATH's last `\\boxed`."""
    if "####" in solution and is_number(last := solution.rpartition("####")[2].strip()):
        return last
    if marked := re.search(r"\nA: *(\S+)\Z", solution):  # GSM8K's files of model solutions
        return marked[1] if is_number(marked[1]) else None
    boxes = list(re.finditer(r"\\(?:boxed|fbox)(?:\s*\{|\s+([^\s$]+))", solution))
    if not boxes or boxes[-1][1]:
        return boxes[-1][1].rstrip(".") if boxes else None
    depth, rest = 1, solution[boxes[-1].end() :]
    for brace in re.finditer(r"\\.|[{}]", rest):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if not depth:
            return rest[: brace.start()].strip() or None
    return None


def math_value(row: Record, answer: str) -> str:
    value = final_value(answer) or answer
    if _is_prose(value):
        raise row.error(
            f"the answer {excerpt(value)} is prose with no final value. "
            "Put the value in \\boxed{} or after ####, or set `kind: judged`."
        )
    return _bare_number(value)


def decide_kinds(rows: Sequence[Explained]) -> Iterator[Explained]:
    """Settles `math` or `text` by the majority of a domain's rows, and odd rows one by one. One
    number among names is a year or a count, but a file of numbers is arithmetic."""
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


def _aliases(row: Record, value: Any, decimal_mark: str) -> tuple[str, ...]:
    if isinstance(value, dict):  # verl, TriviaQA and SQuAD
        named = {plain_name(str(key)): item for key, item in value.items()}
        if "spans" in named:  # DROP has a number, spans that are all needed, or a date.
            date = filter(None, map(dict(named.get("date") or {}).get, ("day", "month", "year")))
            named["value"] = (
                named.get("number") or ", ".join(named["spans"] or ()) or " ".join(date)
            )
        keys = [key for key in ("target", "value", "aliases", "text") if key in named]
        value = [named[key] for key in keys] or value
    if isinstance(value, list):
        found = (alias for item in value for alias in _aliases(row, item, decimal_mark))
        return tuple(dict.fromkeys(found))
    text = row.as_text(value, "answer")
    if decimal_mark == "," and isinstance(value, str) and not isinstance(value, Number):
        text = _with_decimal_point(text)
    return tuple(filter(None, (text, getattr(value, "also", ""))))


def _with_decimal_point(text: str) -> str:
    """Rewrites `1.234,5 kg` as `1234.5 kg`. Text with several numbers is left as it is."""
    parts = re.fullmatch(r"(\D*)([1-9]\d{0,2}(?:\.\d{3})+|\d+)(,\d+)?(\D*)", text)
    if not parts or re.search(r"[(\[]", parts[1]):
        return text
    return parts[1] + parts[2].replace(".", "") + (parts[3] or "").replace(",", ".") + parts[4]


def _is_prose(text: str) -> bool:
    return len(re.findall(r"(?<![\\{\w])[A-Za-z]{3,}\b", text)) > 8


def _bare_number(value: str) -> str:
    """Writes a number without separators, currency or exponent. Other text is unchanged."""
    if not is_number(narrow := unicodedata.normalize("NFKC", value)) or re.search(
        "[²³¹⁰-⁹]", value
    ):
        return value
    value = narrow.replace(",", "").replace("$", "").replace("−", "-").removeprefix("+")
    # Read as LaTeX, the e of 2e-06 would be Euler's number.
    return f"{Decimal(value):f}" if "e" in value.lower() and "%" not in value else value


def _as_math(task: Task) -> Task:
    return replace(task, kind="math", answers=tuple(map(_bare_number, task.answers)))


def _is_latex(answer: str) -> bool:
    marked = re.search(r"\\(?:[a-z]{2,}\b|[%$])", answer) and not re.match(r"\w:\\|\\\\", answer)
    return bool(marked or _DELIMITED.fullmatch(answer)) and not _is_prose(answer)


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
