"""Running a solver on tasks. Every attempt ends in exactly one counted outcome."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from itertools import accumulate, islice, pairwise
from typing import NamedTuple, Protocol

import polars as pl

from coa_core.evaluation.journal import Journal
from coa_core.evaluation.summary import LOST, Outcome
from coa_core.rollouts.agent import Rollout
from coa_core.rollouts.outages import OutageWatch
from coa_core.rollouts.tags import Block
from coa_core.rollouts.usage import Usage
from coa_core.system.concurrency import each
from coa_core.system.errors import Outage
from coa_core.system.progress import progress
from coa_core.types import Grader, Problem, Task

_OPTIONAL = {
    "blocks": pl.List(pl.Struct({"tag": pl.String, "text": pl.String})),
    "pieces": pl.List(pl.Struct({"text": pl.String, "trained": pl.Boolean})),
    "fallbacks": pl.List(pl.String),
    "reward": pl.Float64(),
}


@dataclass(frozen=True)
class Attempt:
    response: str | None  # what is graded; None if there is no answer
    truncated: bool = False
    usage: Usage = field(default_factory=Usage)
    transcript: str = ""
    blocks: Sequence[Block] = ()  # of a teacher's run
    pieces: Sequence[tuple[str, bool]] = ()  # of an agent's: text, and whether it is trained on
    fallbacks: Sequence[str] = ()  # of a team's: the function of each malformed reply
    reward: float | None = None  # from its peers


def tagged(answer: str | None) -> str | None:
    return None if answer is None else str(Block("answer", answer))


def attempt_of(rollout: Rollout) -> Attempt:
    answer, usage = tagged(rollout.answer), rollout.episode.usage
    return Attempt(answer, rollout.truncated, usage, rollout.transcript, pieces=rollout.pieces)


def outcome_of(attempt: Attempt, correct: bool) -> Outcome:
    if correct or attempt.truncated:
        return "right" if correct else "truncated"
    return "malformed" if attempt.response is None else "wrong"


Solver = Callable[[Problem], Awaitable[Attempt]]


class Tasks(Protocol):
    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Task]: ...


class EvalJob(NamedTuple):
    solver: Solver
    tasks: Tasks
    grader: Grader | None = None  # in place of the runner's


@dataclass(frozen=True)
class EvalRunner:
    """A row a task, in order. A solver sees the problem, never the task."""

    grader: Grader
    max_outage_share: float
    at_once: int
    journal: Journal

    async def run(self, label: str, jobs: Sequence[EvalJob]) -> list[pl.DataFrame]:
        """Side by side, so that no solver's last long episodes run in a nearly empty batch."""
        rows = pl.concat([part async for part in self.parts(label, jobs)] or [pl.DataFrame()])
        ends = list(accumulate((len(job.tasks) for job in jobs), initial=0))
        return [rows[start:end] for start, end in pairwise(ends)]

    async def parts(self, label: str, jobs: Sequence[EvalJob]) -> AsyncIterator[pl.DataFrame]:
        """`label` names the work in the journal, so a stage uses each label once."""
        watches = [OutageWatch(self.max_outage_share) for _ in jobs]
        items = ((number, task) for number, job in enumerate(jobs) for task in job.tasks)
        chunks = iter(lambda: list(islice(items, self.journal.rows_per_part)), [])

        async def row(item: tuple[int, Task]) -> dict[str, object]:
            number, task = item
            attempt, outcome, cause = await self._attempt(jobs[number], task)
            watches[number].record(cause)
            bar.update()
            return asdict(task.problem) | {
                "difficulty": task.difficulty,
                "outcome": outcome,
                "response": attempt.response or "",
                "transcript": attempt.transcript or cause or "",
                "blocks": [block._asdict() for block in attempt.blocks],
                "pieces": [{"text": text, "trained": own} for text, own in attempt.pieces],
                "fallbacks": list(attempt.fallbacks),
                "reward": attempt.reward,
                **asdict(attempt.usage),
            }

        async def work(chunk: list[tuple[int, Task]]) -> pl.DataFrame:
            rows = await each(row, chunk, self.at_once)
            for watch in watches:  # before the part is kept, or its outages would be for good
                watch.check()
            return pl.DataFrame(rows, schema_overrides=_OPTIONAL)

        with progress(label, sum(len(job.tasks) for job in jobs)) as bar:
            for index, chunk in enumerate(chunks):
                before = bar.n
                part = await self.journal.part(f"{label} {index}", partial(work, chunk))
                if bar.n == before:  # an earlier run made it
                    for (number, _), outcome in zip(chunk, part["outcome"], strict=True):
                        watches[number].record(outcome if outcome in LOST else None)
                    bar.initial += len(part)
                    bar.update(len(part))
                yield part

    async def _attempt(self, job: EvalJob, task: Task) -> tuple[Attempt, Outcome, str | None]:
        try:
            attempt = await job.solver(task.problem)
        except Outage as outage:
            return Attempt(None), "outage", str(outage)
        if attempt.response is None:
            return attempt, outcome_of(attempt, False), None
        grade = await (job.grader or self.grader)(task, attempt.response)
        if grade.correct is None:
            return attempt, "ungraded", grade.reason
        return attempt, outcome_of(attempt, grade.correct), None
