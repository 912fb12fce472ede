"""95% intervals."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import NormalDist

import polars as pl

_Z = 1.959963984540054


def wilson(right: float, total: float) -> tuple[float, float]:
    if not total:
        return 0.0, 1.0
    centre = right + _Z**2 / 2
    half = _Z * math.sqrt(right * (total - right) / total + _Z**2 / 4)
    low, high = ((centre + sign * half) / (total + _Z**2) for sign in (-1, 1))
    return (low if right else 0.0), (high if right < total else 1.0)


def clustered_wilson(grades: Sequence[bool], groups: Sequence[str] = ()) -> tuple[float, float]:
    """Returns Wilson's interval at the effective sample size of these clustered tasks."""
    right, total = sum(grades), len(grades)
    if not (any(groups) and 0 < right < total):
        worth = len(_sums(grades, groups)) / max(total, 1)
    else:
        deviations = [grade - right / total for grade in grades]
        together = sum(each**2 for each in _sums(deviations, groups))
        worth = sum(each**2 for each in deviations) / together if together else 1
    return wilson(right * min(worth, 1), total * min(worth, 1))


def paired_difference(
    pairs: Sequence[tuple[bool, bool]], among: int = 1, groups: Sequence[str] = ()
) -> dict[str, float]:
    """Returns first minus second, with Agresti and Min's interval for matched pairs.

    Deviations are summed within each of the `groups` before they are squared, so that tasks which
    stand or fall together count once. The intervals of `among` such differences all hold at once
    in 95% of cases.
    """
    z = _Z if among == 1 else NormalDist().inv_cdf(1 - 0.025 / among)
    wins, losses = pairs.count((True, False)), pairs.count((False, True))
    total = len(pairs) + 2  # half a case is added to each of the four cells
    centre = (wins - losses) / total
    sums = _sums([first - second - centre for first, second in pairs], groups)
    half = z * math.sqrt(sum(each**2 for each in sums) + 1 + 2 * centre**2) / total
    return {
        "difference": (wins - losses) / max(len(pairs), 1),
        "ci_low": max(centre - half, -1.0),
        "ci_high": min(centre + half, 1.0),
    }


def mean_of_shares(counts: Sequence[tuple[int, int]]) -> tuple[float, float, float]:
    """Returns the mean of independent shares, each (right, total), and its bounds.

    Newcombe's method: the distances to each share's Wilson bounds add in squares.
    """
    shares = [right / total for right, total in counts]
    bounds = [wilson(*count) for count in counts]
    below, above = (math.dist(shares, side) for side in zip(*bounds, strict=True))
    mean, low, high = ((sum(shares) + shift) / len(shares) for shift in (0, -below, above))
    return mean, max(low, 0.0), min(high, 1.0)


def auroc(scores: pl.Series, right: pl.Series) -> dict[str, float | None]:
    """Returns the chance that a right solution outscores a wrong one, with its interval.

    The interval holds every area that lies within z of its own deviations of the estimate, as
    Wilson's does, so it has a width at 0 and 1 too. The variance is Hanley and McNeil's, in
    Newcombe's symmetric form.
    """
    positives, negatives = int(right.sum()), int((~right).sum())
    if not positives or not negatives:
        return dict.fromkeys(("auroc", "auroc_low", "auroc_high"))
    ranks = float(scores.rank("average").filter(right).sum())
    area = (ranks - positives * (positives + 1) / 2) / (positives * negatives)

    def fits(true: float) -> bool:
        shared = ((positives + negatives) / 2 - 1) * ((1 - true) / (2 - true) + true / (1 + true))
        variance = true * (1 - true) * (1 + shared) / (positives * negatives)
        return (area - true) ** 2 <= _Z**2 * variance

    def bound(outside: float) -> float:
        inside = area
        for _ in range(50):
            middle = (inside + outside) / 2
            inside, outside = (middle, outside) if fits(middle) else (inside, middle)
        return inside

    return {"auroc": area, "auroc_low": bound(0.0), "auroc_high": bound(1.0)}


def _sums(values: Sequence[float], groups: Sequence[str]) -> list[float]:
    """Returns the sum of each cluster. A task without a group is a cluster of its own."""
    sums = defaultdict[object, float](float)
    for at, value in enumerate(values):
        sums[(groups and groups[at]) or at] += value
    return list(sums.values())
