"""The rows that a stage has finished, kept in parts so that it can go on after a crash."""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from coa_core.system.processes import rank
from coa_core.system.sealed import is_whole, sealing

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Journal:
    folder: Path
    rows_per_part: int
    forget: Callable[[], None]  # empties the samplers' caches, which a resumed run would not have

    async def part(self, name: str, make: Callable[[], Awaitable[pl.DataFrame]]) -> pl.DataFrame:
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
