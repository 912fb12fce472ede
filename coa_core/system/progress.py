"""Progress with time remaining, on standard error."""

import sys
from typing import Any

from tqdm import tqdm

from coa_core.system.processes import rank


def progress(label: str, total: int, done: int = 0) -> "tqdm[Any]":
    # Batched work ends in bursts, so the estimate uses the mean rate. A log gets fewer lines.
    pause = 0.5 if sys.stderr.isatty() else 15
    return tqdm(
        desc=label,
        total=total,
        initial=done,
        smoothing=0,
        mininterval=pause,
        miniters=1,
        disable=rank() > 0,
    )
