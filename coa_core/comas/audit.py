"""How well a reward tells right solutions from wrong ones."""

from typing import Any

import polars as pl

from coa_core.evaluation.intervals import auroc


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
