"""Mathematical answers: plain numbers are compared here, and all else in a worker."""

import re
from fractions import Fraction

from coa_core.graders import units
from coa_core.graders.colons import same_time, without_ratio
from coa_core.graders.expressions import gold_expression, offered_expression
from coa_core.graders.notation import with_decimal_points
from coa_core.graders.numbers import plain_number, same_number
from coa_core.graders.workers import MathWorkers
from coa_core.types import Grade, Task

_PERCENT = r"\%"
_DECIMAL_COMMA = re.compile(r"[^,(\[]*(?:\d,(?:\d\d?|\d{4,})|\b0,\d{3})(?!\d)[^,]*")


async def grade_math(task: Task, answer: str, workers: MathWorkers) -> Grade:
    pointed = with_decimal_points(answer) if task.decimal_mark == "," else answer
    offered = offered_expression(pointed, task.question)
    grade = Grade(False, "" if offered else "no answer")
    for written in task.answers:
        if pointed == written.strip():
            return Grade(True)
        gold = gold_expression(written, task.question)
        if not (gold and offered):
            continue
        if (is_on_time := same_time(gold, offered, task.question)) is not None:
            if is_on_time:
                return Grade(True)
            continue
        if (ratio := units.ratio(written, pointed, offered, task.question)) != 1:
            wanted, value = plain_number(gold), plain_number(offered)
            if (
                ratio
                and wanted
                and value
                and same_number(wanted, value * ratio, task.tolerance, True)
            ):
                return Grade(True)
            continue
        for pair in _readings(without_ratio(gold), without_ratio(offered), task.question):
            same = _same_plainly(*pair, task.tolerance)
            result = await workers.compare(*pair, task.tolerance) if same is None else Grade(same)
            if result.correct:
                return result
            grade = result if result.reason else grade
    return grade


def _readings(gold: str, offered: str, question: str) -> list[tuple[str, str]]:
    """3,5 is a decimal, and also a list of two."""
    decimals = [
        text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text
        for text in (gold, offered)
    ]
    pairs = _percent_readings(decimals[0], decimals[1], question)
    may_be_lists = any(re.search(r",|\\pm", text) for text in (gold, *decimals))
    return list(dict.fromkeys([*pairs, (gold, offered)] if may_be_lists else pairs))


def _percent_readings(gold: str, offered: str, question: str) -> list[tuple[str, str]]:
    """25% is 0.25, and also 25 where a percentage was asked for."""
    pairs = [(gold, offered)]
    asked = gold.endswith(_PERCENT) or re.search(r"%|per ?cent", question, re.IGNORECASE)
    if asked and gold.endswith(_PERCENT) != offered.endswith(_PERCENT):
        pairs.insert(0, (gold.removesuffix(_PERCENT), offered.removesuffix(_PERCENT)))
    return pairs


def _same_plainly(gold: str, offered: str, tolerance: float) -> bool | None:
    """None when it takes algebra to tell."""
    if gold == offered:
        return True
    gold_value, value = _value(gold), _value(offered)
    if gold_value is None or value is None:
        return None
    return same_number(gold_value, value, tolerance, rounded="." in gold + offered)


def _value(text: str) -> Fraction | None:
    number = plain_number(re.sub(r"^[a-zA-Z] ?= ?", "", text).removesuffix(_PERCENT))
    return number / 100 if number is not None and text.endswith(_PERCENT) else number
