"""Progress with time remaining, on standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from coa_core.system.processes import rank

_Base = tqdm[Any] if TYPE_CHECKING else tqdm


class ProgressBar(_Base):  # type: ignore[misc, valid-type]
    """Episodes in a batch all end late, so the bar also shows the work of those under way."""

    calls = tokens = reused = 0

    @property
    def format_dict(self) -> dict[str, Any]:
        shown = super().format_dict
        work = f"{self.calls:,} calls, {self.tokens:,} tokens" if self.calls or self.tokens else ""
        reused = f"{self.reused:,} reused" if self.reused else ""
        shown["postfix"] = ", ".join(filter(None, [shown["postfix"], reused, work]))
        shown["initial"] = min(shown["initial"] + self.reused, shown["n"])
        return shown


_open: list[ProgressBar] = []
_calls = 0


@contextmanager
def progress(label: str, total: int, done: int = 0) -> Iterator[ProgressBar]:
    # Batched work ends in bursts, so the estimate uses the mean rate. A log gets fewer lines.
    pause = 0.5 if sys.stderr.isatty() else 15
    options = {"smoothing": 0, "mininterval": pause, "miniters": 0, "disable": rank() > 0}
    with ProgressBar(desc=label, total=total, initial=done, **options) as bar:
        _open.append(bar)
        try:
            yield bar
        finally:
            _open[:] = [other for other in _open if other is not bar]


def count_work(calls: int = 0, tokens: int = 0) -> None:
    """Adds a model's finished calls, and tokens read or written, to the innermost bar."""
    global _calls
    _calls += calls
    if _open:
        _open[-1].calls += calls
        _open[-1].tokens += tokens
        _open[-1].update(0)


def count_reused() -> None:
    """Notes that an episode came from a cache, so that the time estimate leaves it out."""
    if _open:
        _open[-1].reused += 1


def finished_calls() -> int:
    """Returns how many calls models have answered in this process."""
    return _calls
