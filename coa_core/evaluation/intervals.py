"""95% intervals."""

import math
from collections.abc import Sequence

_Z = 1.959963984540054


def wilson(right: int, total: int) -> tuple[float, float]:
    if not total:
        return 0.0, 1.0
    centre = right + _Z**2 / 2
    half = _Z * math.sqrt(right * (total - right) / total + _Z**2 / 4)
    low, high = ((centre + sign * half) / (total + _Z**2) for sign in (-1, 1))
    return (low if right else 0.0), (high if right < total else 1.0)


def paired_difference(pairs: Sequence[tuple[bool, bool]]) -> dict[str, float]:
    """First minus second on the same tasks, with Agresti and Min's interval for matched pairs."""
    wins, losses = pairs.count((True, False)), pairs.count((False, True))
    total = len(pairs) + 2  # half a case is added to each of the four cells
    centre = (wins - losses) / total
    half = _Z * math.sqrt(wins + losses + 1 - (wins - losses) ** 2 / total) / total
    return {
        "difference": (wins - losses) / max(len(pairs), 1),
        "ci_low": max(centre - half, -1.0),
        "ci_high": min(centre + half, 1.0),
    }
