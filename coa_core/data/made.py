"""Deals the tasks that `synthesize` made. They only fill what the user's own tasks leave open."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

from coa_core.data.splits import Duplicate, deal, without_duplicates
from coa_core.types import Task, derive_seed

_log = logging.getLogger(__name__)
_HELD_OUT_SHARES = {"test": 0.15, "dev": 0.1}
_FEWEST_SOURCES = 8  # With fewer tables or documents, training cannot spare a whole one.


def deal_made(
    made: Sequence[Task],
    splits: dict[str, list[Task]],
    sizes: Mapping[str, int],
    held_out: Sequence[Task],
    seed: int,
) -> list[Duplicate]:
    """Adds the tasks to the splits, and returns those that repeat one of the user's.

    Test and dev get made tasks only if they have no others: those of whole tables or documents.
    """
    own = [task for tasks in splits.values() for task in tasks]
    left, duplicates = without_duplicates(made, held_out, own)
    total, by_source = len(left), len({task.group for task in left}) >= _FEWEST_SOURCES
    for name in (name for name in _HELD_OUT_SHARES if not splits[name]):
        if not by_source:
            _log.warning(
                "There are too few tables or documents to hold whole ones out for %s.", name
            )
        wanted = min(sizes[name], max(1, int(_HELD_OUT_SHARES[name] * total)))
        units: dict[str, list[Task]] = {}
        for task in left:
            units.setdefault(task.group if by_source else task.id, []).append(task)
        held: list[Task] = []
        for unit in sorted(units, key=lambda unit: derive_seed(seed, name, unit)):
            held += units.pop(unit) if len(held) < wanted else ()
        left = [task for tasks in units.values() for task in tasks]
        held = held if by_source else [replace(task, group="") for task in held]
        splits[name] = sorted(held, key=lambda task: derive_seed(seed, task.id))[: sizes[name]]
    room = {
        name: 0 if name in _HELD_OUT_SHARES else max(0, size - len(splits[name]))
        for name, size in sizes.items()
    }
    for name, tasks in deal([replace(t, group="") for t in left], [], room, seed).splits.items():
        splits[name] += tasks
    return duplicates
