"""Dealing the user's tasks into disjoint splits."""

import logging
import random
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from coa_core.system.errors import UserError
from coa_core.types import Problem, Task, derive_seed

log = logging.getLogger(__name__)


class Duplicate(NamedTuple):
    id: str
    same_as: str
    question: str


def deal(
    train: Sequence[Task], test: Sequence[Task], sizes: Mapping[str, int], seed: int
) -> tuple[dict[str, list[Task]], list[Duplicate]]:
    """A training question that stands in any test file, or earlier in training, is left out.

    With no test tasks, they are held out of the training ones. Sizes are upper limits.
    """
    seen = {wording(task): task.id for task in test}
    fresh, duplicates = [], []
    for task in train:
        first = seen.setdefault(wording(task), task.id)
        if first == task.id:
            fresh.append(task)
        else:
            duplicates.append(Duplicate(task.id, first, task.question))

    splits = {"test": _mixed(test, seed)[: sizes["test"]]} if test else {}
    wanted = {name: size for name, size in sizes.items() if name not in splits}
    pool = _mixed(fresh, seed)
    for name, size in _fit(wanted, len(pool)).items():
        splits[name], pool = pool[:size], pool[size:]
    return splits, duplicates


def wording(task: Task | Problem) -> str:
    """Case, spacing and closing punctuation aside. Signs and operators do tell questions apart."""
    text = unicodedata.normalize("NFKC", task.question).casefold()
    return re.sub(r"\s+", "", text).rstrip("?.")


def _mixed(tasks: Sequence[Task], seed: int) -> list[Task]:
    """Shuffled so that every stretch has about the whole's mix of domain and difficulty."""
    chance = random.Random(derive_seed(seed, "splits"))
    strata: dict[tuple[str, str], list[Task]] = {}
    for task in chance.sample(tasks, len(tasks)):
        strata.setdefault((task.domain, task.difficulty), []).append(task)
    places = {
        t.id: (n + 0.5) / len(group) for group in strata.values() for n, t in enumerate(group)
    }
    return sorted(tasks, key=lambda task: places[task.id])


def _fit(wanted: Mapping[str, int], available: int) -> dict[str, int]:
    total, needed = sum(wanted.values()), sum(size > 0 for size in wanted.values())
    if total <= available:
        return dict(wanted)
    if available < needed:
        raise UserError(
            f"data.splits needs at least {needed} training tasks, one a split, but the sources "
            f"with `use: train` have {available} that are not duplicates. Add some in data.files."
        )
    spare = available - needed
    sizes = {
        name: size and 1 + spare * (size - 1) // (total - needed) for name, size in wanted.items()
    }
    sizes[max(wanted, key=wanted.__getitem__)] += available - sum(sizes.values())
    log.warning("Only %d training tasks: the splits are scaled down to %s.", available, sizes)
    return sizes
