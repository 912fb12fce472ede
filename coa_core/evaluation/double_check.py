"""Whether an agent's own double check tells its right answers from its wrong ones."""

from typing import Any

import polars as pl

from coa_core.evaluation.intervals import auroc
from coa_core.evaluation.summary import counted
from coa_core.rollouts.tags import Block, read_blocks, score_of


def double_check_auroc(results: pl.DataFrame) -> dict[str, Any]:
    """Of each run's last score against its grade. `n` counts the runs with a readable score."""
    rows = counted(results)
    scores = rows["score"] if "score" in rows else last_scores(rows)
    right = (rows["outcome"] == "right").filter(scores.is_not_null())
    return {"n": len(right)} | auroc(scores.drop_nulls(), right)


def last_scores(results: pl.DataFrame) -> pl.Series:
    """With this column, a table needs its text no longer."""
    return pl.Series("score", map(_last_score, results.iter_rows(named=True)), dtype=pl.Int64)


def _last_score(row: dict[str, Any]) -> int | None:
    written = "".join(piece["text"] for piece in row.get("pieces") or () if piece["trained"])
    blocks = [Block(**block) for block in row.get("blocks") or ()] or read_blocks(written)
    return score_of(dict(blocks).get("double_check", ""))
