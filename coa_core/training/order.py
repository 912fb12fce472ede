"""The order in which tasks are trained on."""

import random
from collections.abc import Iterator, Sequence
from itertools import count
from typing import TypeVar

from coa_core.types import derive_seed

T = TypeVar("T")


def endless(items: Sequence[T], seed: int) -> Iterator[tuple[T, int]]:
    """Epoch after shuffled epoch, each item with a seed for this visit of it."""
    for epoch in count():
        for index in random.Random(derive_seed(seed, epoch)).sample(range(len(items)), len(items)):
            yield items[index], derive_seed(seed, epoch, index)
