"""Majority votes."""

from collections import Counter
from collections.abc import Sequence


def majority(keys: Sequence[str | None]) -> int:
    """The place of the first of the commonest answers. None is no answer, and has no vote."""
    votes = Counter(key for key in keys if key is not None)
    return keys.index(votes.most_common(1)[0][0]) if votes else 0


def plain_key(answer: str | None) -> str | None:
    """Case, spacing and a closing stop aside."""
    return "".join((answer or "").casefold().split()).rstrip(".") or None
