"""Running a solver on tasks. Every attempt ends in exactly one counted outcome."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from typing import NamedTuple, Protocol

import polars as pl

from coa_core.evaluation.journal import Journal, Row, as_frames
from coa_core.evaluation.scheduler import Scheduler, WorkItem
from coa_core.evaluation.summary import Outcome
from coa_core.graders.answers import finished_part
from coa_core.graders.state import graded
from coa_core.net.cache import digest
from coa_core.rollouts.agent import Rollout
from coa_core.rollouts.tags import Block
from coa_core.rollouts.usage import Usage
from coa_core.system.errors import Outage, UserError
from coa_core.system.progress import progress
from coa_core.types import Grader, Problem, Task


@dataclass(frozen=True)
class Attempt:
    response: str | None  # what is graded; None if there is no answer
    truncated: bool = False
    usage: Usage = field(default_factory=Usage)
    transcript: str = ""
    blocks: Sequence[Block] = ()
    pieces: Sequence[tuple[str, bool]] = ()  # of an agent's: text, and whether it is trained on
    fallbacks: Sequence[str] = ()  # the role or function of each reply that could not be read
    reward: float | None = None  # from its peers
    state_reward: float | None = None  # from its environment


def tagged(answer: str | None) -> str | None:
    return None if answer is None else str(Block("answer", answer))


def attempt_of(rollout: Rollout) -> Attempt:
    answer, usage = tagged(rollout.answer), rollout.episode.usage
    attempt = Attempt(answer, rollout.truncated, usage, rollout.transcript, rollout.blocks)
    return replace(attempt, pieces=rollout.pieces, state_reward=rollout.state_reward)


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
        """The rows, once all are done. A stage uses each `label` once, as it names their work."""

        def items() -> Iterator[WorkItem]:
            tasks = ((number, task) for number, job in enumerate(jobs) for task in job.tasks)
            for position, (number, task) in enumerate(tasks):
                yield WorkItem(position, number, task, digest([label, position, task.id]))

        async def work(item: WorkItem, lost: Row | None) -> Row:
            job = jobs[item.job]
            row = lost if lost and lost["outcome"] == "ungraded" else None
            row = await self._graded(job, item.task, row or await self._attempt(job, item.task))
            return row | {"_label": label, "_job": item.job}

        def stored(item: WorkItem) -> Row:
            if (row := scheduler.store.get(item.key)) is None:
                raise UserError(f"A row in {self.journal.folder} was damaged. Run the stage again.")
            return row

        with progress(label, sum(len(job.tasks) for job in jobs)) as bar:
            scheduler = Scheduler(work, self.journal, self.at_once, self.max_outage_share, bar)
            await scheduler.complete(label, items())
        for part in as_frames(map(stored, items())):
            yield part

    async def _attempt(self, job: EvalJob, task: Task) -> Row:
        """A row that has a response to grade comes back as "ungraded"."""
        transient = False
        try:
            attempt, cause = await job.solver(task.problem), ""
            outcome = outcome_of(attempt, False) if attempt.response is None else "ungraded"
        except Outage as outage:
            attempt, outcome, cause = Attempt(None), "outage", str(outage)
            transient = outage.transient
        return task.problem.row | {
            "difficulty": task.difficulty,
            "group": task.group,
            "outcome": outcome,
            "response": attempt.response or "",
            "transcript": attempt.transcript or cause,
            "blocks": [block._asdict() for block in attempt.blocks],
            "pieces": [{"text": text, "trained": own} for text, own in attempt.pieces],
            "fallbacks": list(attempt.fallbacks),
            "reward": attempt.reward,
            **vars(attempt.usage),
            "_cause": cause,
            "_transient": transient,
            "_truncated": attempt.truncated,
            "_state_reward": attempt.state_reward,
        }

    async def _graded(self, job: EvalJob, task: Task, row: Row) -> Row:
        if row["outcome"] != "ungraded":
            return row
        response = row["response"]
        if row["_truncated"] and not job.grader:
            response = finished_part(task.kind, response)
        grade = await graded(job.grader or self.grader, task, response, row.get("_state_reward"))
        transcript = "" if row["transcript"] == row["_cause"] else row["transcript"]
        if grade.correct is None:
            return row | {"transcript": transcript or grade.reason, "_cause": grade.reason}
        outcome = outcome_of(Attempt(row["response"], row["_truncated"]), grade.correct)
        return row | {"outcome": outcome, "transcript": transcript, "_cause": ""}
