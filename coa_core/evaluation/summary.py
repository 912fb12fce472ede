"""Turns outcomes into accuracies, paired gains and costs, and writes `outcomes.csv`."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import Any, get_args

import polars as pl

from coa_core.evaluation.intervals import auroc, clustered_wilson, paired_difference
from coa_core.evaluation.scoring import LOST, Outcome
from coa_core.graders.decision import tools_in
from coa_core.rollouts.tags import Block, read_blocks, score_of
from coa_core.types import MADE

COST = ("prompt_tokens", "uncached_tokens", "generated_tokens", "calls", "tool_calls")
TRAINED = ("sft", "rl", "comas")
_BASELINES = ("base", "plain")
_UNCHECKED = ("plain", "teacher_plain")  # These write no double check.
_TEXTS = ("model", "task", "domain")
_SCHEMA = dict.fromkeys(_TEXTS, pl.String()) | dict.fromkeys(("correct", "cost"), pl.Int64())
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"  # how a cell that a spreadsheet would run begins


def counted(results: pl.DataFrame) -> pl.DataFrame:
    return results.filter(~pl.col("outcome").is_in(LOST))


def groups_of(results: pl.DataFrame) -> list[str]:
    return results["group"].fill_null("").to_list() if "group" in results else []


def accuracy(results: pl.DataFrame) -> dict[str, float]:
    """Returns the accuracy and its interval. An unanswered task still counts in `n`."""
    rows = counted(results)
    right, total = len(rows.filter(outcome="right")), len(rows)
    low, high = clustered_wilson((rows["outcome"] == "right").to_list(), groups_of(rows))
    return {"accuracy": right / max(total, 1), "ci_low": low, "ci_high": high, "n": total}


def summarise(results: pl.DataFrame) -> dict[str, Any]:
    rows = counted(results)
    means = {f"{name}_per_task": float(rows[name].sum()) / max(len(rows), 1) for name in COST}
    tokens = means["prompt_tokens_per_task"] + means["generated_tokens_per_task"]
    counts = {outcome: len(results.filter(outcome=outcome)) for outcome in get_args(Outcome)}
    made = sum(str(id_).startswith(MADE) for id_ in rows["id"])
    labels = {"model_labelled": made} if made else {}
    return accuracy(results) | {"tokens_per_task": tokens} | means | counts | labels


def compare(first: pl.DataFrame, second: pl.DataFrame, among: int = 1) -> dict[str, float]:
    """Returns first minus second, paired by id, on the `n` tasks that both were graded on."""
    theirs = counted(second).select("id", theirs=pl.col("outcome") == "right")
    both = counted(first).join(theirs, on="id", validate="1:1", maintain_order="left")
    pairs = both.select(pl.col("outcome") == "right", "theirs").rows()
    return paired_difference(pairs, among, groups_of(both)) | {"n": len(pairs)}


def write_outcomes(results: Mapping[str, pl.DataFrame], path: Path, priced: bool = False) -> None:
    """Writes a row for each model and graded task. Its cost is in tokens unless `priced`.

    Where tasks have groups, a last column names them.
    """
    grouped = any(any(groups_of(table)) for table in results.values())
    tables = [
        counted(table).select(
            model=pl.lit(name),
            task="id",
            domain="domain",
            correct=(pl.col("outcome") == "right").cast(pl.Int64),
            cost=pl.col("cost").round_sig_figs(6)
            if priced
            else pl.col("prompt_tokens") + pl.col("generated_tokens"),
            **({"group": "group"} if grouped else {}),
        )
        for name, table in results.items()
    ]
    rows = pl.concat([pl.DataFrame(schema=_SCHEMA), *tables], how="diagonal_relaxed")
    path.unlink(missing_ok=True)  # MLflow's outbox may hold a link to it
    rows.with_columns(pl.col(_TEXTS).str.replace(_FORMULA, "'$1")).write_csv(path)


def double_check_auroc(results: pl.DataFrame) -> dict[str, Any]:
    """Returns the AUROC of each run's last self-score. `n` counts the readable scores."""
    rows = counted(results)
    scores = rows["score"] if "score" in rows else last_scores(rows)
    right = (rows["outcome"] == "right").filter(scores.is_not_null())
    return {"n": len(right)} | auroc(scores.drop_nulls(), right)


def last_scores(results: pl.DataFrame) -> pl.Series:
    """Returns each run's last double-check score, so that its text can be dropped."""
    return pl.Series("score", map(_last_score, results.iter_rows(named=True)), dtype=pl.Int64)


def own_scores(name: str, table: pl.DataFrame) -> dict[str, Any]:
    checks = {} if name in _UNCHECKED else {"double_check_auroc": double_check_auroc(table)}
    unreadable = Counter(table["fallbacks"].explode().drop_nulls())
    return (
        summarise(table)
        | checks
        | _agreement(counted(table).filter(kind="decision"))
        | {
            "unreadable": dict(sorted(unreadable.items())),
            "by_domain": {
                key: each["accuracy"] for key, each in _accuracy_by(table, "domain").items()
            },
            "by_difficulty": _accuracy_by(table, "domain", "difficulty"),
        }
    )


def gains(name: str, results: Mapping[str, pl.DataFrame]) -> dict[str, Any]:
    """Returns the model's paired gains over each scored rival, on tasks graded for both."""
    table, found = results[name], dict[str, Any]()
    line = [each for each in ("base", *TRAINED) if each in results]
    if name in line[1:]:
        found["over_previous"] = compare(table, results[line[line.index(name) - 1]])
    if name == "comas" and "before" in results:
        found["over_before"] = compare(table, results["before"])
    rivals = ("teacher_plain",) if name == "teacher" else _BASELINES if name in TRAINED else ()
    if baselines := {each: results[each] for each in rivals if each in results}:
        domains = table["domain"].unique().sort()
        found["over_baseline"] = _over_best(table, baselines) | {
            "by_domain": {
                each: _over_best(table.filter(domain=each), baselines) for each in domains
            }
        }
    if "teacher" in results and not name.startswith("teacher"):
        teacher = results["teacher"]
        found["over_teacher"] = compare(table, teacher) | _cost_shares(table, teacher)
    return found


def _accuracy_by(results: pl.DataFrame, *columns: str) -> dict[str, dict[str, float]]:
    groups = results.sort(columns).group_by(columns, maintain_order=True)
    return {" ".join(key).strip(): accuracy(rows) for key, rows in groups}


def _last_score(row: dict[str, Any]) -> int | None:
    written = "".join(piece["text"] for piece in row.get("pieces") or () if piece["trained"])
    blocks = [Block(**block) for block in row.get("blocks") or ()] or read_blocks(written)
    return score_of(dict(blocks).get("double_check", ""))


def _over_best(table: pl.DataFrame, baselines: Mapping[str, pl.DataFrame]) -> dict[str, Any]:
    """Compares with the best baseline on the same tasks, which can only understate the gain."""
    scores = {name: accuracy(_shared(rows, table))["accuracy"] for name, rows in baselines.items()}
    best = max(reversed(scores), key=scores.__getitem__)  # `plain` takes a tie
    return {"baseline": best} | compare(table, baselines[best])


def _cost_shares(table: pl.DataFrame, teacher: pl.DataFrame) -> dict[str, float]:
    ours, theirs = summarise(_shared(table, teacher)), summarise(_shared(teacher, table))
    return {
        key.replace("_per_task", "_share"): ours[key] / value
        for key, value in theirs.items()
        if key.endswith("_per_task") and value
    }


def _shared(table: pl.DataFrame, other: pl.DataFrame) -> pl.DataFrame:
    return table.join(counted(other), on="id", how="semi")


def _agreement(decisions: pl.DataFrame) -> dict[str, Any]:
    """A decision's difficulty names the tools that the logged agent called."""
    if decisions.is_empty():
        return {}
    pairs = decisions["response", "difficulty"].rows()
    same = [bool(said) and tools_in(read_blocks(said)[0].text) == logged for said, logged in pairs]
    return {
        "agreement": {"same_tools": fmean(same), "never_calling": fmean(not t for _, t in pairs)}
    }
