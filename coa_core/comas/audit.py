"""How well a reward tells right solutions from wrong ones."""

import math
from typing import Any

import polars as pl


def auroc(rewards: pl.Series, right: pl.Series) -> dict[str, float | None]:
    """The chance that a right solution outscores a wrong one, with Hanley and McNeil's interval."""
    positives, negatives = int(right.sum()), int((~right).sum())
    if not positives or not negatives:
        return dict.fromkeys(("auroc", "auroc_low", "auroc_high"))
    ranks = float(rewards.rank("average").filter(right).sum())
    area = (ranks - positives * (positives + 1) / 2) / (positives * negatives)
    spread = area * (1 - area) + (positives - 1) * (area / (2 - area) - area**2)
    spread += (negatives - 1) * (2 * area**2 / (1 + area) - area**2)
    half = 1.96 * math.sqrt(max(spread, 0) / (positives * negatives))
    return {"auroc": area, "auroc_low": max(area - half, 0), "auroc_high": min(area + half, 1)}


def audit(solutions: pl.DataFrame) -> dict[str, Any]:
    """Of rows with `reward` and `outcome`. A reward above one half approves."""
    right, approved = solutions["outcome"] == "right", solutions["reward"] > 0.5
    both = int((right & approved).sum())
    return {
        "n": len(solutions),
        "base_rate": right.mean(),
        "approved": approved.mean(),
        "precision": both / approved.sum() if approved.any() else None,
        "recall": both / right.sum() if right.any() else None,
    } | auroc(solutions["reward"], right)
