"""The one grader that stages use, and a check of it on gold answers."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from string import ascii_uppercase as LETTERS
from typing import Self, assert_never

from coa_core.graders.answers import final_answer, indented_answer
from coa_core.graders.choice import grade_choice
from coa_core.graders.code import grade_code
from coa_core.graders.decision import grade_decision
from coa_core.graders.judge import grade_judged
from coa_core.graders.math import MathWorkers, grade_math
from coa_core.graders.numbers import plain_number
from coa_core.graders.sql import grade_sql
from coa_core.graders.text import grade_text
from coa_core.sandbox.runner import Sandbox
from coa_core.sql.catalogue import Catalogue
from coa_core.system.errors import Outage
from coa_core.types import Chat, Grade, Grader, Task

_WRAPPINGS = ("<answer>{}</answer>", "Let me see.\n</think>\nSo the answer is {}.")
_MATH_WRAPPINGS = (r"It takes 2 steps, and gives $\boxed{{{}}}$.", "**Final answer:** ${}$")


class Graders:
    """Grades every kind of task. No response can make itself ungraded by rule: a time-out or a
    crash that it causes is wrong, or a policy could learn to escape the loss that way."""

    def __init__(
        self, sandbox: Sandbox, judge: Chat | None = None, databases: Catalogue | None = None
    ) -> None:
        self._sandbox, self._judge, self._databases = sandbox, judge, databases
        self._workers = MathWorkers()

    async def __call__(self, task: Task, response: str) -> Grade:
        if task.kind == "state":
            return Grade(None, "the task is graded on its final state, and no reward was given")
        if task.kind != "code" and not any(gold.strip() for gold in task.answers):
            return Grade(None, "the task has no gold answer")
        answer = final_answer(response)
        if answer is None:
            return Grade(False, "no answer", f1=0.0 if task.kind == "text" else None)
        try:
            match task.kind:
                case "text":
                    return grade_text(task, answer)
                case "choice":
                    return grade_choice(task, answer)
                case "math":
                    return await grade_math(task, answer, self._workers)
                case "code":
                    return await grade_code(task, indented_answer(response), self._sandbox)
                case "sql":
                    return await grade_sql(task, answer, self._databases)
                case "decision":
                    return grade_decision(task, answer)
                case "judged":
                    return await grade_judged(task, answer, self._judge)
                case _:
                    assert_never(task.kind)
        except Outage as outage:
            return Grade(None, str(outage) or "outage")

    def close(self) -> None:
        self._workers.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


async def misgraded(tasks: Sequence[Task], grader: Grader) -> list[tuple[Task, str, bool]]:
    """Probes the grader, and returns (task, response, expected grade) for each mistake."""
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
    for other in _wrong_answers(task, gold):
        yield wrappings[1].format(other), False


def _wrong_answers(task: Task, gold: str) -> list[str]:
    if task.kind == "choice":
        right = task.options[LETTERS.index(gold)]
        return [LETTERS[at] for at, text in enumerate(task.options) if text != right][:1]
    others = [re.sub(r"\d", lambda digit: str(int(digit[0]) % 9 + 1), gold, count=1)]
    if plain_number(gold) or (task.kind == "math" and re.match(r"-?\\(d?frac|sqrt)", gold)):
        others.append(gold[1:] if gold[0] == "-" else f"-{gold.removeprefix('+')}")
    return [other for other in others if other != gold]
