"""Results of slow or paid calls, kept on disk so that a rerun repeats them for free."""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import TypeAdapter

from coa_core.system.concurrency import Gate
from coa_core.system.digests import digest
from coa_core.system.processes import rank
from coa_core.system.store import Store

_T = TypeVar("_T")
_log = logging.getLogger(__name__)
_REFRESH = "COA_REFRESH"  # an environment variable, so that a stage's other processes see it too
_refreshed: set[tuple[Path, bytes]] = set()


def refresh_all() -> None:
    """Makes every cache ignore the entries of earlier processes, and overwrite them."""
    os.environ[_REFRESH] = "1"


class Cache(Generic[_T]):
    """A disk cache that computes at most `concurrency` misses at once. Hits never queue."""

    def __init__(
        self,
        folder: Path,
        kind: type[_T],
        concurrency: int | None = None,
        keeps: Callable[[_T], bool] = lambda _: True,
    ) -> None:
        self._folder, self._concurrency, self._keeps = folder, concurrency, keeps
        # Ranks may run on several machines, which cannot share an SQLite file.
        self._store = Store(folder / f"cache{rank() or ''}.sqlite")
        self._codec = TypeAdapter(kind)
        self._under_way: dict[bytes, Gate] = {}
        self._loop: asyncio.AbstractEventLoop | None = None
        self._warned = False

    async def get(
        self,
        key: object,
        compute: Callable[[], Awaitable[_T]],
        keeps: Callable[[_T], bool] | None = None,
    ) -> _T:
        """Returns the value stored for `key`, or else computes and stores it.

        Nothing is stored if `compute` raises or `keeps` refuses its value. Calls with equal keys
        take turns, so they all get the one value that a rerun will find.
        """
        name, keeps = digest(key), keeps or self._keeps
        while name in self._under_way:
            await self._under_way[name].wait()
        if (value := self._find(name)) is not None and keeps(value):
            return value
        self._under_way[name] = Gate()
        try:
            async with self._slots():
                value = await compute()
            if keeps(value):
                self._keep(name, value)
        finally:
            self._under_way.pop(name).open()
        return value

    def find(self, key: object) -> _T | None:
        return self._find(digest(key))

    def _find(self, name: bytes) -> _T | None:
        if _REFRESH in os.environ and (self._folder, name) not in _refreshed:
            return None
        with suppress(OSError, ValueError):  # `_keep` reports a store that cannot be used.
            if stored := self._store.get(name):
                return self._codec.validate_json(stored, strict=True)
        return None

    def _keep(self, name: bytes, value: _T) -> None:
        if _REFRESH in os.environ:
            _refreshed.add((self._folder, name))
        try:
            self._store.put([(name, self._codec.dump_json(value))])
        except OSError as error:
            if not self._warned:
                self._warned = True
                _log.warning("Results are not being cached in %s: %s", self._folder, error)

    def _slots(self) -> AbstractAsyncContextManager[None]:
        """Returns the semaphore, which is made anew for each event loop that the cache meets."""
        if self._concurrency is None:
            return nullcontext()
        if (loop := asyncio.get_running_loop()) is not self._loop:
            self._loop, self._semaphore = loop, asyncio.Semaphore(self._concurrency)
        return self._semaphore
