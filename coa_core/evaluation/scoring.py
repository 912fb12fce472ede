"""Decides the outcome of an attempt. Evaluation, checks on dev, RL's rewards, the selection of its
tasks and the CoMAS audit all score through `score`.

`graders/by_kind.py` compares a response with the gold answer, and `evaluation/summary.py` turns
outcomes into accuracies and intervals.
"""

from typing import Literal, NamedTuple

from coa_core.graders.answers import finished_part
from coa_core.rollouts.attempt import Attempt
from coa_core.types import Grade, Grader, Task

Outcome = Literal["right", "wrong", "truncated", "malformed", "outage", "ungraded"]
LOST = ["outage", "ungraded"]  # These are not the model's doing, so no accuracy counts them.


class Score(NamedTuple):
    outcome: Outcome
    grade: Grade


async def score(grader: Grader, task: Task, attempt: Attempt) -> Score:
    """In an environment the final state must be right, and so must any answer that is asked for."""
    response, state = attempt.response, attempt.state_reward
    if response is None:
        grade = Grade(False)
    elif state is not None and (state < 1 or task.kind == "state"):
        grade = Grade(state >= 1, "" if state >= 1 else "the final state is wrong")
    else:
        whole = finished_part(task.kind, response) if attempt.truncated else response
        grade = await grader(task, whole)
    return Score(outcome_of(attempt, grade.correct), grade)


def outcome_of(attempt: Attempt, correct: bool | None) -> Outcome:
    if correct is not False:
        return "right" if correct else "ungraded"
    if attempt.truncated:
        return "truncated"
    return "malformed" if attempt.response is None else "wrong"
