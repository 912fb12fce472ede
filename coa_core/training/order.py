"""The order in which tasks are trained on."""

import random
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import count
from typing import TypeVar

from coa_core.types import derive_seed

T = TypeVar("T")
_TOGETHER = 4  # More would save little, and leave a batch with few kinds of task.


def shuffled(contexts: Sequence[Hashable], seed: int) -> list[int]:
    """Places in a seeded order. Those with one context, such as a schema, come a few together, so
    that a batch computes it once for them. An empty context is shared with nothing."""
    order = random.Random(seed).sample(range(len(contexts)), len(contexts))
    bundles: list[list[int]] = []
    latest: dict[Hashable, list[int]] = {}
    for place in order:
        if not contexts[place] or len(latest.get(contexts[place], ())) in (0, _TOGETHER):
            bundles.append([])
            latest[contexts[place]] = bundles[-1]
        latest[contexts[place]].append(place)
    if len(bundles) < len(order):  # Every context would have its first bundle near the start.
        random.Random(seed).shuffle(bundles)
    return [place for bundle in bundles for place in bundle]


def endless(
    items: Sequence[T], seed: int, context: Callable[[T], Hashable] = lambda _: ""
) -> Iterator[tuple[T, int]]:
    """Epoch after shuffled epoch, each item with a seed for this visit of it."""
    contexts = list(map(context, items))
    for epoch in count():
        for index in shuffled(contexts, derive_seed(seed, epoch)):
            yield items[index], derive_seed(seed, epoch, index)
