"""Progress with time remaining, on standard error."""

import sys
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

from tqdm import tqdm

from coa_core.concurrency import each

T = TypeVar("T")
R = TypeVar("R")


def progress(label: str, total: int) -> "tqdm[Any]":
    # Batched work ends in bursts, so the estimate uses the mean rate. A log gets fewer lines.
    pause = 0.5 if sys.stderr.isatty() else 15
    return tqdm(desc=label, total=total, smoothing=0, mininterval=pause, miniters=1)


async def each_shown(
    label: str, work: Callable[[T], Awaitable[R]], items: Sequence[T], limit: int
) -> list[R]:
    with progress(label, len(items)) as bar:

        async def counted(item: T) -> R:
            result = await work(item)
            bar.update()
            return result

        return await each(counted, items, limit)
