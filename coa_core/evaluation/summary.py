"""From rows of attempts to accuracy, intervals and cost."""

from typing import Any, Literal, get_args

import polars as pl

from coa_core.evaluation.intervals import paired_difference, wilson

Outcome = Literal["right", "wrong", "truncated", "malformed", "outage", "ungraded"]
LOST = ["outage", "ungraded"]  # not the model's doing, so not in the denominator
COST = ("prompt_tokens", "uncached_tokens", "generated_tokens", "calls", "tool_calls")


def counted(results: pl.DataFrame) -> pl.DataFrame:
    return results.filter(~pl.col("outcome").is_in(LOST))


def accuracy(results: pl.DataFrame) -> dict[str, float]:
    """A task that the model left unanswered stays in `n`."""
    right, total = len(results.filter(outcome="right")), len(counted(results))
    low, high = wilson(right, total)
    return {"accuracy": right / max(total, 1), "ci_low": low, "ci_high": high, "n": total}


def summarise(results: pl.DataFrame) -> dict[str, Any]:
    rows = counted(results)
    means = {f"{name}_per_task": float(rows[name].sum()) / max(len(rows), 1) for name in COST}
    tokens = means["prompt_tokens_per_task"] + means["generated_tokens_per_task"]
    counts = {outcome: len(results.filter(outcome=outcome)) for outcome in get_args(Outcome)}
    return accuracy(results) | {"tokens_per_task": tokens} | means | counts


def accuracy_by(results: pl.DataFrame, *columns: str) -> dict[str, dict[str, float]]:
    groups = results.sort(columns).group_by(columns, maintain_order=True)
    return {" ".join(key).strip(): accuracy(rows) for key, rows in groups}


def compare(first: pl.DataFrame, second: pl.DataFrame, among: int = 1) -> dict[str, float]:
    """First minus second, paired by id, on the `n` tasks that both were graded on."""
    ours, theirs = (counted(t).select("id", pl.col("outcome") == "right") for t in (first, second))
    pairs = ours.join(theirs, on="id", validate="1:1").drop("id").rows()
    return paired_difference(pairs, among) | {"n": len(pairs)}
