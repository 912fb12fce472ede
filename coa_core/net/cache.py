"""Results of slow or paid calls, kept on disk so that a rerun repeats them for free."""

import asyncio
import hashlib
import json
import logging
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

from pydantic import TypeAdapter

_T = TypeVar("_T")
_log = logging.getLogger(__name__)


class Cache(Generic[_T]):
    """One JSON file an entry, written atomically, so processes may share the folder.

    At most `concurrency` misses are computed at once; hits never wait for them.
    """

    def __init__(self, folder: Path, kind: type[_T], concurrency: int = 1) -> None:
        self._folder = folder
        self._codec = TypeAdapter(kind)
        self._concurrency = concurrency
        self._loop: asyncio.AbstractEventLoop | None = None
        self._warned = False

    async def get(self, key: object, compute: Callable[[], Awaitable[_T]]) -> _T:
        """The value stored for `key`, which is any JSON, or else that of `compute`.

        Nothing is stored if `compute` raises. Calls with equal keys take turns, so they all get
        the one value that a rerun will find.
        """
        path = self.place(key)
        self._join_running_loop()
        async with self._turns.setdefault(path.name, asyncio.Lock()):
            if (value := self.find(path)) is None:
                async with self._slots:
                    value = await compute()
                self.store(path, value)
            return value

    def place(self, key: object) -> Path:
        digest = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()
        return self._folder / digest[:2] / f"{digest}.json"

    def find(self, path: Path) -> _T | None:
        with suppress(OSError, ValueError):  # absent or damaged
            return self._codec.validate_json(path.read_bytes(), strict=True)
        return None

    def _join_running_loop(self) -> None:
        """Locks belong to one event loop, and a cache outlives many."""
        if (loop := asyncio.get_running_loop()) is not self._loop:
            self._loop = loop
            self._slots = asyncio.Semaphore(self._concurrency)
            self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def store(self, path: Path, value: _T) -> None:
        draft = path.with_suffix(f".{uuid.uuid4().hex}.tmp")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(self._codec.dump_json(value))
            draft.replace(path)
        except OSError as error:
            with suppress(OSError):
                draft.unlink()
            if not self._warned:
                self._warned = True
                _log.warning("Results are not being cached in %s: %s", self._folder, error)
