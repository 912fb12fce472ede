"""From rows of attempts to accuracy, intervals and cost."""

from typing import Any, Literal, get_args

import polars as pl

from coa_core.evaluation.intervals import clustered_wilson, paired_difference

Outcome = Literal["right", "wrong", "truncated", "malformed", "outage", "ungraded"]
LOST = ["outage", "ungraded"]  # not the model's doing, so not in the denominator
COST = ("prompt_tokens", "uncached_tokens", "generated_tokens", "calls", "tool_calls")


def counted(results: pl.DataFrame) -> pl.DataFrame:
    return results.filter(~pl.col("outcome").is_in(LOST))


def groups_of(results: pl.DataFrame) -> list[str]:
    return results["group"].fill_null("").to_list() if "group" in results else []


def accuracy(results: pl.DataFrame) -> dict[str, float]:
    """A task that the model left unanswered stays in `n`."""
    rows = counted(results)
    right, total = len(rows.filter(outcome="right")), len(rows)
    low, high = clustered_wilson((rows["outcome"] == "right").to_list(), groups_of(rows))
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
    theirs = counted(second).select("id", theirs=pl.col("outcome") == "right")
    both = counted(first).join(theirs, on="id", validate="1:1", maintain_order="left")
    pairs = both.select(pl.col("outcome") == "right", "theirs").rows()
    return paired_difference(pairs, among, groups_of(both)) | {"n": len(pairs)}
