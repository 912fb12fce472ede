"""One model's entry in `metrics/evaluate.json`: its own scores, and its paired gains."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import polars as pl

from coa_core.evaluation.double_check import double_check_auroc
from coa_core.evaluation.summary import accuracy, accuracy_by, compare, counted, summarise

BASELINES = ("base", "plain")
TRAINED = ("sft", "rl", "comas")
_UNCHECKED = ("plain", "teacher_plain")  # These write no double check.


def own_scores(name: str, table: pl.DataFrame) -> dict[str, Any]:
    checks = {} if name in _UNCHECKED else {"double_check_auroc": double_check_auroc(table)}
    unreadable = Counter(table["fallbacks"].explode().drop_nulls())
    return (
        summarise(table)
        | checks
        | {
            "unreadable": dict(sorted(unreadable.items())),
            "by_domain": {
                key: each["accuracy"] for key, each in accuracy_by(table, "domain").items()
            },
            "by_difficulty": accuracy_by(table, "domain", "difficulty"),
        }
    )


def gains(name: str, results: Mapping[str, pl.DataFrame]) -> dict[str, Any]:
    """Over each of the model's rivals that was scored, on the tasks that both were graded on."""
    table, found = results[name], dict[str, Any]()
    line = [each for each in ("base", *TRAINED) if each in results]
    if name in line[1:]:
        found["over_previous"] = compare(table, results[line[line.index(name) - 1]])
    if name == "comas" and "before" in results:
        found["over_before"] = compare(table, results["before"])
    rivals = ("teacher_plain",) if name == "teacher" else BASELINES if name in TRAINED else ()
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


def _over_best(table: pl.DataFrame, baselines: Mapping[str, pl.DataFrame]) -> dict[str, Any]:
    """The better baseline is chosen on the same tasks, which can only understate the gain."""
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
