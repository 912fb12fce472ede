"""Which tasks RL samples next. All its state is in the curve, so a run resumes from that."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice
from statistics import fmean

from coa_core.training.order import endless
from coa_core.types import Task, derive_seed

_MEMORY = 0.5  # the weight of earlier steps in a stratum's pass rate
_FLOOR = 0.05  # so that a stratum that is mastered is still practised


class Curriculum:
    """Without `focus`, epochs over all tasks. With it, each stratum of domain and difficulty is
    drawn in proportion to its size and to how often the policy now fails at it."""

    def __init__(
        self, tasks: Sequence[Task], seed: int, focus: bool, done: Sequence[Mapping[str, float]]
    ) -> None:
        self._seed, self._focus = seed, focus
        self._strata: dict[str, list[Task]] = {}
        for task in tasks:
            self._strata.setdefault(self._stratum(task), []).append(task)
        self._drawn = Counter(dict.fromkeys(self._strata, 0))
        self._rates = dict.fromkeys(self._strata, 0.5)
        for point in done[-1:]:
            self._drawn.update({name: int(point[f"drawn/{name}"]) for name in self._strata})
            self._rates = {name: point[f"pass_rate/{name}"] for name in self._strata}
        self._queues = {
            name: islice(endless(own, derive_seed(seed, name)), self._drawn[name], None)
            for name, own in self._strata.items()
        }

    def draw(self, count: int) -> list[tuple[Task, int]]:
        """Each with a seed for this visit of it. Strata get their shares to within one task."""
        weights = {
            name: len(own) * max(1 - self._rates[name], _FLOOR)
            for name, own in self._strata.items()
        }
        edge = random.Random(derive_seed(self._seed, self._drawn.total())).random()
        visits: list[tuple[Task, int]] = []
        for name, weight in weights.items():
            edge += count * weight / sum(weights.values())
            share = min(int(edge), count) - len(visits)
            visits += islice(self._queues[name], share)
            self._drawn[name] += share
        return visits

    def learn(self, results: Sequence[tuple[Task, bool]]) -> dict[str, float]:
        """Takes a step's episodes, and gives its part of the curve."""
        seen: dict[str, list[bool]] = {}
        for task, correct in results:
            seen.setdefault(self._stratum(task), []).append(correct)
        for name, found in seen.items():
            self._rates[name] = _MEMORY * self._rates[name] + (1 - _MEMORY) * fmean(found)
        rates = {f"pass_rate/{name}": rate for name, rate in self._rates.items()}
        return rates | {f"drawn/{name}": count for name, count in self._drawn.items()}

    def _stratum(self, task: Task) -> str:
        return f"{task.domain} {task.difficulty}".strip() if self._focus else "all"
