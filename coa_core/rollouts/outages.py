"""Episodes lost to an outage are counted and left out. Too many would bias what remains."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from coa_core.system.errors import Outage

T = TypeVar("T")
_FEWEST = 20  # episodes before the share means anything


class OutageWatch:
    def __init__(self, max_share: float) -> None:
        self._max_share = max_share
        self._cause = ""
        self.seen = self.lost = 0

    def record(self, cause: str | None) -> None:
        """One episode: why it was lost, or None."""
        self.seen += 1
        if cause is not None:
            self.lost, self._cause = self.lost + 1, cause
        # Before the end, the share may pass the limit by chance: allow three standard deviations.
        expected = self._max_share * self.seen
        if self.seen >= _FEWEST and self.lost > expected + 3 * math.sqrt(expected):
            self.check()

    def survivors(self, results: Sequence[T | Outage]) -> list[T]:
        for result in results:
            self.record(str(result) if isinstance(result, Outage) else None)
        return [result for result in results if not isinstance(result, Outage)]

    @property
    def counts(self) -> dict[str, float]:
        return {"attempted_so_far": self.seen, "outages_so_far": self.lost}

    def state_dict(self) -> dict[str, Any]:
        return {"seen": self.seen, "lost": self.lost}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.seen, self.lost = state["seen"], state["lost"]

    def check(self) -> None:
        if self.lost > self._max_share * self.seen:
            raise too_many(self.lost, self.seen, f" {self._cause}")


def too_many(lost: int, seen: int, causes: str) -> Outage:
    return Outage(
        f"{lost} of {seen} episodes could not be run or graded:{causes}\n"
        "Mend that, or raise max_outage_share, and run again. What was finished is kept."
    )
