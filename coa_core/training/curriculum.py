"""The order in which tasks are trained on, and which of them RL samples next."""

import copy
import random
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from itertools import count, islice
from operator import attrgetter
from statistics import fmean
from typing import Any, TypeVar

from coa_core.types import Task, derive_seed

T = TypeVar("T")
_BUNDLE = 4  # tasks of one context in a row. More saves little, and makes batches less varied.
_EMA_DECAY = 0.5  # the weight of earlier steps in a stratum's pass rate
_FLOOR = 0.05  # the least sampling weight, so that a mastered stratum is still practised


def shuffled(contexts: Sequence[Hashable], seed: int) -> list[int]:
    """Returns shuffled indices. Those with one context, such as a schema, come a few together, so
    that a batch computes it once for them. An empty context is shared with nothing."""
    order = random.Random(seed).sample(range(len(contexts)), len(contexts))
    bundles: list[list[int]] = []
    latest: dict[Hashable, list[int]] = {}
    for place in order:
        if not contexts[place] or len(latest.get(contexts[place], ())) in (0, _BUNDLE):
            bundles.append([])
            latest[contexts[place]] = bundles[-1]
        latest[contexts[place]].append(place)
    if len(bundles) < len(order):  # Every context would have its first bundle near the start.
        random.Random(seed).shuffle(bundles)
    return [place for bundle in bundles for place in bundle]


def endless(
    items: Sequence[T], seed: int, context: Callable[[T], Hashable] = lambda _: ""
) -> Iterator[tuple[T, int]]:
    """Yields (item, seed) through endless shuffled epochs, with a new seed for each visit."""
    contexts = list(map(context, items))
    for epoch in count():
        for index in shuffled(contexts, derive_seed(seed, epoch)):
            yield items[index], derive_seed(seed, epoch, index)


class Curriculum:
    """Draws tasks in epochs. With `focus`, each stratum of domain and difficulty is drawn in
    proportion to its size and to how often the policy now fails at it."""

    def __init__(self, tasks: Sequence[Task], seed: int, focus: bool) -> None:
        self._seed, self._focus = seed, focus
        self._strata: dict[str, list[Task]] = {}
        for task in tasks:
            self._strata.setdefault(self._stratum(task), []).append(task)
        self.load_state_dict({"drawn": {}, "rates": {}})

    def state_dict(self) -> dict[str, Any]:
        return {"drawn": dict(self._drawn), "rates": dict(self._rates)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._drawn = Counter({name: state["drawn"].get(name, 0) for name in self._strata})
        self._rates: dict[str, float] = {n: state["rates"].get(n, 0.5) for n in self._strata}
        self._queues = {
            name: islice(self._order(name), self._drawn[name], None) for name in self._strata
        }

    def drawn(self) -> Iterator[Task]:
        """Yields every task that has been drawn so far, once each."""
        for name, own in self._strata.items():
            yield from (t for t, _ in islice(self._order(name), min(self._drawn[name], len(own))))

    def fork(self) -> "Curriculum":
        twin = copy.copy(self)
        twin.load_state_dict(self.state_dict())
        return twin

    def draw(self, count: int) -> list[tuple[Task, int]]:
        """Returns `count` (task, seed) pairs. Each stratum gets its share to within one task."""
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
        """Updates the pass rates from a step's results, and returns the metrics to log."""
        seen: dict[str, list[bool]] = {}
        for task, correct in results:
            seen.setdefault(self._stratum(task), []).append(correct)
        for name, found in seen.items():
            self._rates[name] = _EMA_DECAY * self._rates[name] + (1 - _EMA_DECAY) * fmean(found)
        rates = {f"pass_rate/{name}": rate for name, rate in self._rates.items()}
        return rates | {f"drawn/{name}": count for name, count in self._drawn.items()}

    def _order(self, stratum: str) -> Iterator[tuple[Task, int]]:
        seed = derive_seed(self._seed, stratum)
        return endless(self._strata[stratum], seed, attrgetter("problem.shared_context"))

    def _stratum(self, task: Task) -> str:
        return f"{task.domain} {task.difficulty}".strip() if self._focus else "all"
