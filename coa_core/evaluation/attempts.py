"""Running a solver on tasks. Every attempt ends in exactly one counted outcome."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict, dataclass, field
from itertools import islice
from typing import Literal, NamedTuple, get_args

import polars as pl

from coa_core.errors import Outage
from coa_core.evaluation.intervals import paired_difference, wilson
from coa_core.progress import each_shown
from coa_core.rollouts.outages import OutageWatch
from coa_core.rollouts.tags import Block
from coa_core.rollouts.usage import Usage
from coa_core.types import Grader, Problem, Task

Outcome = Literal["right", "wrong", "truncated", "malformed", "outage", "ungraded"]
LOST = ["outage", "ungraded"]  # not the model's doing, so not in the denominator


@dataclass(frozen=True)
class Attempt:
    response: str | None  # what is graded; None if there is no answer
    truncated: bool = False
    usage: Usage = field(default_factory=Usage)
    transcript: str = ""


def tagged(answer: str | None) -> str | None:
    return None if answer is None else str(Block("answer", answer))


Solver = Callable[[Problem], Awaitable[Attempt]]


class Paper(NamedTuple):
    solver: Solver
    tasks: Sequence[Task]
    grader: Grader | None = None  # in place of the examiner's


@dataclass(frozen=True)
class Examiner:
    grader: Grader
    max_outage_share: float
    at_once: int

    async def examine(self, label: str, solver: Solver, tasks: Sequence[Task]) -> pl.DataFrame:
        """A row a task, in order. The solver sees the problem, never the task."""
        return (await self.examine_all(label, [Paper(solver, tasks)]))[0]

    async def examine_all(self, label: str, papers: Sequence[Paper]) -> list[pl.DataFrame]:
        """Side by side, so that no solver's last long episodes run in a nearly empty batch."""
        watches = [OutageWatch(self.max_outage_share) for _ in papers]

        async def row(item: tuple[int, Task]) -> dict[str, object]:
            number, task = item
            attempt, outcome, cause = await self._attempt(papers[number], task)
            watches[number].record(cause)
            return asdict(task.problem) | {
                "difficulty": task.difficulty,
                "outcome": outcome,
                "response": attempt.response or "",
                "transcript": attempt.transcript or cause or "",
                **asdict(attempt.usage),
            }

        items = [(number, task) for number, paper in enumerate(papers) for task in paper.tasks]
        rows = iter(await each_shown(label, row, items, self.at_once))
        for watch in watches:
            watch.check()
        return [pl.DataFrame(list(islice(rows, len(paper.tasks)))) for paper in papers]

    async def _attempt(self, paper: Paper, task: Task) -> tuple[Attempt, Outcome, str | None]:
        try:
            attempt = await paper.solver(task.problem)
        except Outage as outage:
            return Attempt(None), "outage", str(outage)
        if attempt.response is None:
            return attempt, "truncated" if attempt.truncated else "malformed", None
        grade = await (paper.grader or self.grader)(task, attempt.response)
        if grade.correct is None:
            return attempt, "ungraded", grade.reason
        if grade.correct:
            return attempt, "right", None
        return attempt, "truncated" if attempt.truncated else "wrong", None


def summarise(results: pl.DataFrame) -> dict[str, float]:
    """A task that the model left unanswered stays in `n`."""
    counts = {outcome: int((results["outcome"] == outcome).sum()) for outcome in get_args(Outcome)}
    counted = results.filter(~pl.col("outcome").is_in(LOST))
    total = max(len(counted), 1)
    low, high = wilson(counts["right"], len(counted))
    tokens = (counted["prompt_tokens"] + counted["generated_tokens"]).sum()
    return {
        "accuracy": counts["right"] / total,
        "ci_low": low,
        "ci_high": high,
        "n": len(counted),
        "tokens_per_task": float(tokens) / total,
        **counts,
    }


def compare(first: pl.DataFrame, second: pl.DataFrame) -> dict[str, float]:
    pairs = zip(first["outcome"], second["outcome"], strict=True)
    return paired_difference(
        [(a == "right", b == "right") for a, b in pairs if a not in LOST and b not in LOST]
    )
