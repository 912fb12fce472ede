"""Makes the rows that a journal lacks, and tries those that an outage lost again at the end."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from typing import NamedTuple

from coa_core.evaluation.journal import Journal, Row, RowStore, chunks
from coa_core.evaluation.summary import LOST
from coa_core.rollouts.outages import too_many
from coa_core.system.concurrency import for_each
from coa_core.system.errors import Outage
from coa_core.system.progress import ProgressBar
from coa_core.types import Task

log = logging.getLogger(__name__)
_RETRY_ROUNDS = 6
_PATIENCE_S, _PAUSE_S = 60.0, 2.0  # for a service that was working and now fails every task
_NAMED = 10  # missing tasks in a message


class WorkItem(NamedTuple):
    position: int
    job: int
    task: Task
    key: bytes  # of its row in the store


class Scheduler:
    """`work` gets an item and, on a later try, the row that was lost. Jobs are counted apart."""

    def __init__(
        self,
        work: Callable[[WorkItem, Row | None], Awaitable[Row]],
        journal: Journal,
        at_once: int,
        max_outage_share: float,
        bar: ProgressBar,
    ) -> None:
        self._work, self._journal, self._at_once, self._bar = work, journal, at_once, bar
        self._max_share, self.store = max_outage_share, RowStore(journal.folder)
        self._lost: dict[int, tuple[WorkItem, str]] = {}  # by position, with the cause
        self._seen, self._losses, self._streak = Counter[int](), Counter[int](), Counter[int]()
        self._working_jobs: set[int] = set()  # those with a row that this run has made
        self._transient: set[int] = set()  # positions of the losses whose cause may pass
        self._failing_since: dict[int, float] = {}

    async def complete(self, label: str, items: Iterable[WorkItem]) -> None:
        """Afterwards the store has a row for every item."""
        parts = (
            sorted(part, key=lambda item: (item.job, item.task.problem.shared_context))
            for part in chunks(items, self._journal.rows_per_part)
        )
        await self._run((list(filter(self._is_new, part)) for part in parts), self._try)
        await self._make_up()
        for job in self._seen:
            if self._over_the_limit(job):
                raise self._failure(job)
        if self._lost:
            counts = (len(self._lost), self._seen.total())
            message = "%s: %d of %d tasks are still missing after another try, and are left out:%s"
            log.warning(message, label, *counts, _listed(self._lost.values()))

    async def _make_up(self) -> None:
        """An outage that may pass is waited for. Other losses get more tries while any help."""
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

    def _is_new(self, item: WorkItem) -> bool:
        if (row := self.store.get(item.key)) is None:
            return True
        self._count(item, row)
        self._streak[item.job] = 0  # a row from an earlier run says nothing about the service now
        self._bar.initial += 1
        self._bar.update()
        return False

    async def _run(
        self, parts: Iterable[list[WorkItem]], work: Callable[[WorkItem], Awaitable[None]]
    ) -> None:
        if not self._journal.batched():  # so no task waits for another, and each row is kept
            return await for_each(work, (item for part in parts for item in part), self._at_once)
        for part in filter(None, parts):  # a resumed run must form the very same batches
            self._journal.forget()
            with self.store.all_or_none():
                await for_each(work, part, self._at_once)

    async def _try(self, item: WorkItem) -> None:
        """While a service is down, the task waits for it and no other is begun in its place."""
        self._keep(item, await self._work(item, None))
        self._bar.update()
        while self._is_down(item.job):
            since = self._failing_since.setdefault(item.job, time.monotonic())
            if not self._has_worked(item.job) or time.monotonic() - since >= _PATIENCE_S:
                raise self._failure(item.job)
            await asyncio.sleep(_PAUSE_S)
            await self._try_again(item)

    async def _try_again(self, item: WorkItem) -> None:
        self._keep(item, await self._work(item, self.store.get(item.key)))

    def _keep(self, item: WorkItem, row: Row) -> None:
        self.store.put(item.key, row)
        self._count(item, row)
        if row["outcome"] not in LOST:
            self._working_jobs.add(item.job)
        (self._transient.add if row["_transient"] else self._transient.discard)(item.position)

    def _has_worked(self, job: int) -> bool:
        """A run takes many calls, so an outage may begin before the first run has ended."""
        return job in self._working_jobs or self._bar.calls > 0

    def _count(self, item: WorkItem, row: Row) -> None:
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


def _listed(lost: Iterable[tuple[WorkItem, str]]) -> str:
    """A line for each of the first few causes, with the first tasks that it lost."""
    by_cause: dict[str, list[str]] = {}
    for item, cause in sorted(lost):
        by_cause.setdefault(cause, []).append(item.task.id)
    lines = [f"{_first(ids, ', ')}: {cause}" for cause, ids in by_cause.items()]
    printable = ["".join(c if c.isprintable() else " " for c in line) for line in lines]
    return "\n  " + _first(printable, "\n  ")


def _first(texts: list[str], gap: str) -> str:
    more = [f"and {len(texts) - _NAMED} more"] if len(texts) > _NAMED else []
    return gap.join(texts[:_NAMED] + more)
