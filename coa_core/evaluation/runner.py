"""Runs solvers on tasks, and retries the tasks lost to an outage. Each gets one outcome."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import NamedTuple, Protocol

import polars as pl

from coa_core.evaluation.journal import Journal, Row, RowStore, as_frames, chunks
from coa_core.evaluation.scoring import LOST, outcome_of, score
from coa_core.rollouts.attempt import Attempt, Solver
from coa_core.rollouts.outages import too_many
from coa_core.system.concurrency import for_each
from coa_core.system.digests import digest
from coa_core.system.errors import Outage, UserError
from coa_core.system.progress import ProgressBar, finished_calls, progress
from coa_core.types import Grader, Task

log = logging.getLogger(__name__)
_RETRY_ROUNDS = 6
_PATIENCE_S, _PAUSE_S = 60.0, 2.0  # for a service that was working and now fails every task
_MAX_LISTED = 10  # the most missing tasks that a message names


class Tasks(Protocol):
    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Task]: ...


class EvalJob(NamedTuple):
    solver: Solver
    tasks: Tasks
    grader: Grader | None = None  # in place of the runner's
    names_members: bool = False  # whether its rows say which member answered


@dataclass(frozen=True)
class EvalRunner:
    """Makes one row per task, in order. A solver sees only the problem, never the task."""

    grader: Grader
    max_outage_share: float
    at_once: int
    journal: Journal

    async def run(self, label: str, jobs: Sequence[EvalJob]) -> list[pl.DataFrame]:
        """Returns a table per job. Jobs run together, so that batches stay full to the end."""
        rows = pl.concat([part async for part in self.parts(label, jobs)] or [pl.DataFrame()])
        ends = list(accumulate((len(job.tasks) for job in jobs), initial=0))
        return [rows[start:end] for start, end in pairwise(ends)]

    async def parts(self, label: str, jobs: Sequence[EvalJob]) -> AsyncIterator[pl.DataFrame]:
        """Yields the rows once all are done. `label` keys them, so a stage uses each once."""

        def items() -> Iterator[_WorkItem]:
            tasks = ((number, task) for number, job in enumerate(jobs) for task in job.tasks)
            for position, (number, task) in enumerate(tasks):
                yield _WorkItem(position, number, task, digest([label, position, task.id]))

        async def work(item: _WorkItem, lost: Row | None) -> Row:
            job = jobs[item.job]
            row = lost if lost and lost["outcome"] == "ungraded" else None
            row = await self._graded(job, item.task, row or await self._attempt(job, item.task))
            return row | {"_label": label, "_job": item.job}

        def stored(item: _WorkItem) -> Row:
            if (row := scheduler.store.get(item.key)) is None:
                raise UserError(f"A row in {self.journal.folder} was damaged. Run the stage again.")
            return row

        with progress(label, sum(len(job.tasks) for job in jobs)) as bar:
            scheduler = _Scheduler(work, self.journal, self.at_once, self.max_outage_share, bar)
            await scheduler.complete(label, items())
        for part in as_frames(map(stored, items())):
            yield part

    async def _attempt(self, job: EvalJob, task: Task) -> Row:
        """Runs the solver. A row with a response to grade has the outcome "ungraded"."""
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
            **({"member": attempt.member} if job.names_members else {}),
            **vars(attempt.usage),
            "_cause": cause,
            "_transient": transient,
            "_truncated": attempt.truncated,
            "_state_reward": attempt.state_reward,
        }

    async def _graded(self, job: EvalJob, task: Task, row: Row) -> Row:
        if row["outcome"] != "ungraded":
            return row
        cut_off = row["_truncated"]
        attempt = Attempt(
            row["response"], cut_off and not job.grader, state_reward=row["_state_reward"]
        )
        grade = (await score(job.grader or self.grader, task, attempt)).grade
        transcript = "" if row["transcript"] == row["_cause"] else row["transcript"]
        if grade.correct is None:
            return row | {"transcript": transcript or grade.reason, "_cause": grade.reason}
        outcome = outcome_of(replace(attempt, truncated=cut_off), grade.correct)
        return row | {"outcome": outcome, "transcript": transcript, "_cause": ""}


class _WorkItem(NamedTuple):
    position: int
    job: int
    task: Task
    key: bytes  # of its row in the store


class _Scheduler:
    """Runs `work(item, lost row or None)` with retries, and counts each job's losses apart."""

    def __init__(
        self,
        work: Callable[[_WorkItem, Row | None], Awaitable[Row]],
        journal: Journal,
        at_once: int,
        max_outage_share: float,
        bar: ProgressBar,
    ) -> None:
        self._work, self._journal, self._at_once, self._bar = work, journal, at_once, bar
        self._max_share, self.store = max_outage_share, RowStore(journal.folder)
        self._lost: dict[int, tuple[_WorkItem, str]] = {}  # by position, with the cause
        self._seen, self._losses, self._streak = Counter[int](), Counter[int](), Counter[int]()
        self._working_jobs: set[int] = set()  # those with a row that this run has made
        self._transient: set[int] = set()  # positions of the losses whose cause may pass
        self._failing_since: dict[int, float] = {}
        self._calls_before = finished_calls()

    async def complete(self, label: str, items: Iterable[_WorkItem]) -> None:
        """Runs the items that have no row in the store yet, so that every item has one."""
        parts = (
            sorted(part, key=lambda item: (item.job, item.task.problem.shared_context))
            for part in chunks(items, self._journal.rows_per_part)
        )
        await self._run((list(filter(self._is_new, part)) for part in parts), self._try)
        await self._retry_lost()
        for job in self._seen:
            if self._over_the_limit(job):
                raise self._failure(job)
        if self._lost:
            counts = (len(self._lost), self._seen.total())
            message = "%s: %d of %d tasks are still missing after another try, and are left out:%s"
            log.warning(message, label, *counts, _listed(self._lost.values()))

    async def _retry_lost(self) -> None:
        """Retries lost items while that helps, and waits for an outage that may pass."""
        deadline = time.monotonic() + _PATIENCE_S
        for rounds_left in reversed(range(_RETRY_ROUNDS)):
            lost = [item for item, _ in sorted(self._lost.values())]
            await self._run(chunks(lost, self._journal.rows_per_part), self._try_again)
            if len(self._lost) < len(lost):
                continue
            passing = any(self._has_worked(i.job) and i.position in self._transient for i in lost)
            if not (passing and rounds_left and time.monotonic() < deadline):
                return
            await asyncio.sleep(_PAUSE_S * 2 ** (_RETRY_ROUNDS - 1 - rounds_left))

    def _is_new(self, item: _WorkItem) -> bool:
        if (row := self.store.get(item.key)) is None:
            return True
        self._count(item, row)
        self._streak[item.job] = 0  # a row from an earlier run says nothing about the service now
        self._bar.initial += 1
        self._bar.update()
        return False

    async def _run(
        self, parts: Iterable[list[_WorkItem]], work: Callable[[_WorkItem], Awaitable[None]]
    ) -> None:
        if not self._journal.batched():  # so no task waits for another, and each row is kept
            return await for_each(work, (item for part in parts for item in part), self._at_once)
        for part in filter(None, parts):  # a resumed run must form the very same batches
            self._journal.forget()
            with self.store.all_or_none():
                await for_each(work, part, self._at_once)

    async def _try(self, item: _WorkItem) -> None:
        """Runs an item. While a service is down it waits, and no other starts in its place."""
        self._keep(item, await self._work(item, None))
        self._bar.update()
        while self._is_down(item.job):
            since = self._failing_since.setdefault(item.job, time.monotonic())
            if not self._has_worked(item.job) or time.monotonic() - since >= _PATIENCE_S:
                raise self._failure(item.job)
            await asyncio.sleep(_PAUSE_S)
            await self._try_again(item)

    async def _try_again(self, item: _WorkItem) -> None:
        self._keep(item, await self._work(item, self.store.get(item.key)))

    def _keep(self, item: _WorkItem, row: Row) -> None:
        self.store.put(item.key, row)
        self._count(item, row)
        if row["outcome"] not in LOST:
            self._working_jobs.add(item.job)
        (self._transient.add if row["_transient"] else self._transient.discard)(item.position)

    def _has_worked(self, job: int) -> bool:
        """Returns whether the job made a row or any call ended, as outages can precede a row."""
        return job in self._working_jobs or finished_calls() > self._calls_before

    def _count(self, item: _WorkItem, row: Row) -> None:
        if self._lost.pop(item.position, None):
            self._losses[item.job] -= 1
        else:
            self._seen[item.job] += 1
        if row["outcome"] in LOST:
            self._lost[item.position] = item, row["_cause"]
            self._losses[item.job] += 1
            self._streak[item.job] += 1
        else:
            self._streak[item.job] = 0
            self._failing_since.pop(item.job, None)

    def _is_down(self, job: int) -> bool:
        """Refusals come back before replies do, so only a long run of losses shows an outage."""
        return self._streak[job] >= max(20, self._at_once // 4) and self._over_the_limit(job)

    def _over_the_limit(self, job: int) -> bool:
        return self._losses[job] > self._max_share * self._seen[job]

    def _failure(self, job: int) -> Outage:
        lost = (each for each in self._lost.values() if each[0].job == job)
        return too_many(self._losses[job], self._seen[job], _listed(lost))


def _listed(lost: Iterable[tuple[_WorkItem, str]]) -> str:
    """Returns a line for each of the first few causes, with the first tasks that it lost."""
    by_cause: dict[str, list[str]] = {}
    for item, cause in sorted(lost):
        by_cause.setdefault(cause, []).append(item.task.id)
    lines = [f"{_first(ids, ', ')}: {cause}" for cause, ids in by_cause.items()]
    printable = ["".join(c if c.isprintable() else " " for c in line) for line in lines]
    return "\n  " + _first(printable, "\n  ")


def _first(texts: list[str], gap: str) -> str:
    more = [f"and {len(texts) - _MAX_LISTED} more"] if len(texts) > _MAX_LISTED else []
    return gap.join(texts[:_MAX_LISTED] + more)
