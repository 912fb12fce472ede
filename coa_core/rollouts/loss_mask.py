"""The loss mask: a token is trained if and only if the policy wrote it.

A mask is the ascending positions of the trained tokens. Prompts and observations are never in it.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby


def append_trained(tokens: list[int], mask: list[int], written: Sequence[int]) -> None:
    """The only way into a mask. What the runtime supplies is added to `tokens` alone."""
    mask += range(len(tokens), len(tokens) + len(written))
    tokens += written


def stretches(
    tokens: Sequence[int], mask: Sequence[int], start: int
) -> Iterator[tuple[list[int], bool]]:
    """The tokens from `start` on, in runs that are all trained or all masked, and which."""
    for trained, run in groupby(range(start, len(tokens)), set(mask).__contains__):
        yield [tokens[at] for at in run], trained
