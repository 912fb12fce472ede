"""Runs programs side by side, in a lockstep that makes their batches repeatable.

Which requests share a batch changes rounding, and normally depends on timing. Coroutines started
through this module form a lockstep group that counts its running members. A deterministic sampler
advances only when that count is zero, so every batch depends on the programs alone. A member must
not wait for another member except through `gather`, `each` or a `Gate`, or the group never rests.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextvars import ContextVar
from itertools import islice
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


class Lockstep:
    def __init__(self) -> None:
        self._running = 1
        self._steps: dict[int, Callable[[], bool]] = {}
        self._chore: Callable[[], Awaitable[None]] | None = None

    def add(self, members: int) -> None:
        self._running += members
        if self._running <= 0:
            asyncio.get_running_loop().call_soon(self._advance)

    def at_rest(self, rank: int, step: Callable[[], bool]) -> None:
        """Calls `step` whenever no member runs, until it returns False. Lower ranks go first."""
        self._steps[rank] = step

    def when_idle(self, chore: Callable[[], Awaitable[None]]) -> None:
        """Runs `chore` once no member runs and no step is left: when all wait at gates."""
        self._chore = chore

    def _advance(self) -> None:
        if self._running > 0:
            return
        if self._steps:
            for rank in sorted(self._steps):
                if not self._steps[rank]():
                    del self._steps[rank]
            self.add(0)
        elif self._chore:
            self._doing, self._chore = asyncio.ensure_future(self._chore()), None
            self._doing.add_done_callback(lambda _: self.add(-1))
            self.add(1)


current_lockstep: ContextVar[Lockstep | None] = ContextVar("lockstep", default=None)


class Gate:
    """Lets members of a lockstep group wait for something without counting as running."""

    def __init__(self) -> None:
        self.waiting: list[tuple[asyncio.Future[Exception | None], Lockstep]] = []

    async def wait(self) -> None:
        opened, lockstep = (
            asyncio.get_running_loop().create_future(),
            current_lockstep.get() or Lockstep(),
        )
        self.waiting.append((opened, lockstep))
        lockstep.add(-1)
        try:
            if error := await opened:
                raise error
        finally:
            if opened.cancelled():
                lockstep.add(1)

    def open(self, error: Exception | None = None) -> None:
        for opened, lockstep in self.waiting:
            if not opened.done():
                lockstep.add(1)
                opened.set_result(error)


async def gather(jobs: Iterable[Awaitable[R]]) -> list[R]:
    """Returns the results in order. The first failure cancels the rest and is raised as it is."""
    waiting = list(jobs)
    if not waiting:
        return []
    lockstep = current_lockstep.get() or Lockstep()
    left = len(waiting)

    async def member(job: Awaitable[R]) -> R:
        nonlocal left
        current_lockstep.set(lockstep)
        try:
            return await job
        finally:
            left -= 1
            if left:  # the last one hands its place back to the caller
                lockstep.add(-1)

    lockstep.add(left - 1)
    tasks = [asyncio.ensure_future(member(job)) for job in waiting]
    try:
        return await asyncio.gather(*tasks)
    except BaseException:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        raise


async def for_each(work: Callable[[T], Awaitable[None]], items: Iterable[T], limit: int) -> None:
    """Runs `work` on every item, `limit` at a time, and draws an item only when there is room."""
    queue = iter(items)

    async def worker(first: T) -> None:
        await work(first)
        for item in queue:
            await work(item)

    await gather(map(worker, islice(queue, limit)))


async def each(work: Callable[[T], Awaitable[R]], items: Sequence[T], limit: int) -> list[R]:
    """Runs `work` on every item, `limit` at a time, and returns the results in order."""
    results: dict[int, R] = {}

    async def keep(index: int) -> None:
        results[index] = await work(items[index])

    await for_each(keep, range(len(items)), limit)
    return [results[index] for index in range(len(items))]
