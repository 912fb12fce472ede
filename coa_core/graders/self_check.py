"""A gold answer is right against itself however it is wrapped, and wrong once it is changed."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from string import ascii_uppercase as LETTERS

from coa_core.graders.numbers import plain_number
from coa_core.types import Grader, Task

_WRAPPINGS = ("<answer>{}</answer>", "Let me see.\n</think>\nSo the answer is {}.")
_MATH_WRAPPINGS = (r"It takes 2 steps, and gives $\boxed{{{}}}$.", "**Final answer:** ${}$")


async def misgraded(tasks: Sequence[Task], grader: Grader) -> list[tuple[Task, str, bool]]:
    """Each task, response and the grade that it should have had but did not get."""
    return [
        (task, response, right)
        for task in tasks
        for response, right in _probes(task)
        if (await grader(replace(task, answers=task.answers[:1]), response)).correct is not right
    ]


def _probes(task: Task) -> Iterator[tuple[str, bool]]:
    if task.kind not in ("text", "math", "choice"):
        return
    gold = task.answers[0]
    if task.kind == "math":
        gold = re.sub(r"(?<!\\)\$|\.$", "", gold)
    wrappings = (_WRAPPINGS[0], *_MATH_WRAPPINGS) if task.kind == "math" else _WRAPPINGS
    for wrapping in wrappings[:1] if "\n" in gold else wrappings:
        yield wrapping.format(gold), True
    for other in _changed(task, gold):
        yield wrappings[1].format(other), False


def _changed(task: Task, gold: str) -> list[str]:
    if task.kind == "choice":
        right = task.options[LETTERS.index(gold)]
        return [LETTERS[at] for at, text in enumerate(task.options) if text != right][:1]
    others = [re.sub(r"\d", lambda digit: str(int(digit[0]) % 9 + 1), gold, count=1)]
    if plain_number(gold) or (task.kind == "math" and re.match(r"-?\\(d?frac|sqrt)", gold)):
        others.append(gold[1:] if gold[0] == "-" else f"-{gold.removeprefix('+')}")
    return [other for other in others if other != gold]
