"""The rows that a stage has finished, kept so that it can go on after a crash."""

import json
import logging
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

import polars as pl

from coa_core.system.processes import rank
from coa_core.system.sealed import is_whole, sealing
from coa_core.system.store import Store

log = logging.getLogger(__name__)
T = TypeVar("T")
Row = dict[str, Any]

_FILE = "rows.sqlite"
_FRAME_ROWS = 512
_OPTIONAL = {
    "blocks": pl.List(pl.Struct({"tag": pl.String, "text": pl.String})),
    "pieces": pl.List(pl.Struct({"text": pl.String, "trained": pl.Boolean})),
    "fallbacks": pl.List(pl.String),
    "reward": pl.Float64(),
    "cost": pl.Float64(),
}


@dataclass(frozen=True)
class Journal:
    folder: Path
    rows_per_part: int
    forget: Callable[[], None]  # empties the samplers' caches, which a resumed run would not have
    # Whether a row depends on the others in its batch, as with a deterministic local model.
    batched: Callable[[], bool] = lambda: True

    async def part(self, name: str, make: Callable[[], Awaitable[pl.DataFrame]]) -> pl.DataFrame:
        """Returns the saved table of this name, or has all processes `make` and save it."""
        path = self.folder / f"{name}.parquet"
        if is_whole(path):
            return pl.read_parquet(path, glob=False)
        if path.exists():
            log.warning("The checkpoint %s is damaged, so its rows are done again.", path)
        self.forget()
        rows = await make()
        if rank() == 0:  # all processes have the same rows
            with sealing(path) as file:
                rows.write_parquet(file)
        return rows


class RowStore:
    """Stores rows by key. A column that starts with `_` is for resuming, and is not shown."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (path := folder / _FILE).touch()  # `finished_rows` reads the store that was opened last
        self._kept, self._drafts = Store(path), Store(path, "drafts")
        self._drafts.clear()
        self._held: list[tuple[bytes, bytes]] | None = None

    def get(self, key: bytes) -> Row | None:
        stored = self._kept.get(key)
        return json.loads(stored) if stored else None

    def put(self, key: bytes, row: Row) -> None:
        entry = (key, json.dumps(row).encode())
        if self._held is None:
            self._kept.put([entry])
        else:
            self._drafts.put([entry])
            self._held.append(entry)

    @contextmanager
    def all_or_none(self) -> Iterator[None]:
        """Holds rows that are put inside as visible drafts, and keeps them only on success."""
        self._held = []
        try:
            yield
            self._kept.put(self._held)
            self._drafts.clear()
        finally:
            self._held = None


def finished_rows(folder: Path) -> Iterator[pl.DataFrame]:
    """Yields the rows that the latest run under `folder` has finished. It may still be running.

    Each row also has the `label` of its work and the number of its `job`.
    """
    if stores := sorted(folder.rglob(_FILE), key=lambda path: path.stat().st_mtime_ns):
        stored = chain(Store(stores[-1]).values(), Store(stores[-1], "drafts").values())
        rows = map(json.loads, stored)
        yield from as_frames(row | {"label": row["_label"], "job": row["_job"]} for row in rows)


def as_frames(rows: Iterable[Row]) -> Iterator[pl.DataFrame]:
    shown = ({k: v for k, v in row.items() if not k.startswith("_")} for row in rows)
    return (pl.DataFrame(part, schema_overrides=_OPTIONAL) for part in chunks(shown, _FRAME_ROWS))


def chunks(items: Iterable[T], size: int) -> Iterator[list[T]]:
    stream = iter(items)
    return iter(lambda: list(islice(stream, size)), [])
