"""Fewer requests at once after a server has said that they are too many."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from coa_core.net.http import HttpError


class Throttle:
    """The limit halves at a 429, and grows by one with each round of successes."""

    def __init__(self, most: int) -> None:
        self._most, self.limit = most, float(most)
        self._running: set[asyncio.Future[None]] = set()
        self.successes = 0

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        while len(self._running) >= int(self.limit):
            await asyncio.wait(self._running, return_when=asyncio.FIRST_COMPLETED)
        self._running.add(done := asyncio.get_running_loop().create_future())
        before = self.limit
        try:
            yield
        except HttpError as error:
            if error.status == 429:  # Requests that fail together halve it once.
                self.limit = max(1, min(self.limit, before / 2))
            raise
        else:
            self.successes += 1
            self.limit = min(self._most, self.limit + 1 / self.limit)
        finally:
            self._running.remove(done)
            done.set_result(None)
