"""What the processes of one stage tell each other. Each must make the same calls in one order."""

from typing import Any, TypeVar

from torch import distributed

from coa_core.system.processes import world

T = TypeVar("T")


def all_gather(value: T, group: Any = None) -> list[T]:
    """Each process's value, once all have got here."""
    if world() == 1:
        return [value]
    values: list[Any] = [None] * world()
    distributed.all_gather_object(values, value, group)
    return values


def barrier() -> None:
    all_gather(None)
