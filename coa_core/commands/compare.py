"""`coa compare`: the paired difference of two results, their params, and the tasks that changed."""

import json
import sys
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Annotated, Any

import polars as pl
from cyclopts import Parameter

from coa_core.commands.options import (
    Amount,
    Shown,
)
from coa_core.commands.results import ScoredRun, load_result
from coa_core.commands.terminal import one_line
from coa_core.evaluation.intervals import paired_difference
from coa_core.evaluation.summary import counted, groups_of
from coa_core.graders.answers import final_answer
from coa_core.report.tables import aligned, gain, percent
from coa_core.system.errors import UserError

_HEADER = ["model", "n", "A", "B", "B over A (95% interval)", "won", "lost", "tokens/task"]
_EXCERPT_CHARS = 90
_CONTEXT_CHARS = 20  # of what both answers end in


def compare(
    first: str,
    second: str,
    /,
    *,
    model: tuple[str, ...] = (),
    count: Shown = 5,
    max_loss: Amount | None = None,
    as_json: Annotated[bool, Parameter(name="--json")] = False,
) -> None:
    """Prints how much better the second is than the first.

    Args:
        first: An output of `coa eval`, a workspace, an MLflow run id, a git revision or a DVC
            experiment.
        second: Another of those.
        model: Give it once for both results, or twice for one of each.
        count: The number of won tasks to list, and of lost ones.
        max_loss: Exit with status 1 unless the paired interval rules out a loss of more points.
        as_json: Print only the result, as a line of JSON for each pair of models.
    """
    a, b = load_result(first), load_result(second)
    table, notes, changes = [_HEADER], list[str](), list[str]()
    results = []
    for ours, theirs in _matched(a, b, model):
        name = one_line(ours if ours == theirs else f"{ours} -> {theirs}", 60)
        sides = a.rows.filter(model=ours), b.rows.filter(model=theirs)
        pairs = _paired(*sides)
        left = [len(side) - len(pairs) for side in sides]
        if any(left):
            notes.append(
                f"{name}: {left[0]:,} tasks of A and {left[1]:,} of B are left out, since they "
                "were not graded in both."
            )
        results.append({"model_a": ours, "model_b": theirs} | _result(pairs, left, max_loss))
        if len(pairs):
            table.append([name, *_figures(pairs)])
            changes += _changes(name, pairs, count)
    if len(table) == 1:
        raise UserError(
            "A and B have no graded question in common. Score both on one file with `coa eval`."
        )
    passed = all(result["passed"] for result in results)
    if as_json:
        print(*map(json.dumps, results), sep="\n", flush=True)
    else:
        print(f"A is {one_line(first, 200)}", f"B is {one_line(second, 200)}", "", sep="\n")
        print(aligned(table), *notes, "", *_params(a, b), *changes, sep="\n")
        if max_loss is not None:
            verdict = (
                "passes: the interval rules" if passed else "is refused: the interval does not rule"
            )
            print(f"\nB {verdict} out a loss of more than {max_loss:g} points.", flush=True)
    if max_loss is not None and not passed:
        sys.exit(1)


def _result(pairs: pl.DataFrame, left_out: list[int], max_loss: float | None) -> dict[str, Any]:
    """Shares are from 0 to 1. `passed` is null without a gate."""
    gap = paired_difference(pairs["right_b", "right"].rows(), groups=groups_of(pairs))
    passed = None if max_loss is None else len(pairs) > 0 and 100 * gap["ci_low"] >= -max_loss
    found = {"n": len(pairs), "a": pairs["right"].mean(), "b": pairs["right_b"].mean()}
    return found | gap | {"left_out": left_out, "max_loss": max_loss, "passed": passed}


def _matched(a: ScoredRun, b: ScoredRun, named: Sequence[str]) -> list[tuple[str, str]]:
    ours, theirs = (each.rows["model"].unique(maintain_order=True).to_list() for each in (a, b))
    if named:
        found = [(named[0], named[-1])] * (named[0] in ours and named[-1] in theirs)
    elif len(ours) == len(theirs) == 1:
        found = [(ours[0], theirs[0])]
    else:
        found = [(name, name) for name in ours if name in theirs]
    if not found or len(named) > 2:
        raise UserError(
            f"A has {one_line(', '.join(ours), 200)}, and B has {one_line(', '.join(theirs), 200)}."
            " Give --model once for both, or twice: first for A and then for B."
        )
    return found


def _paired(a: pl.DataFrame, b: pl.DataFrame) -> pl.DataFrame:
    """Pairs rows by question, since an id may be only a row's position. B's columns end in `_b`."""

    def keyed(rows: pl.DataFrame) -> pl.DataFrame:
        rows = rows.with_columns(pl.col("question").str.replace_all(r"\s+", " ").str.strip_chars())
        return counted(
            rows.with_columns(
                repeat=pl.int_range(pl.len()).over("question"),
                right=pl.col("outcome") == "right",
                tokens=pl.col("prompt_tokens") + pl.col("generated_tokens"),
            )
        )

    return keyed(a).join(keyed(b), on=["question", "repeat"], suffix="_b", maintain_order="left")


def _figures(pairs: pl.DataFrame) -> list[str]:
    grades = pairs["right_b", "right"].rows()
    means = pairs["right", "right_b", "tokens", "tokens_b"].mean().row(0)
    return [
        f"{len(pairs):,}",
        *map(percent, means[:2]),
        gain(paired_difference(grades, groups=groups_of(pairs))),
        *(str(grades.count(each)) for each in ((True, False), (False, True))),
        f"{means[2]:,.0f} -> {means[3]:,.0f}",
    ]


def _params(a: ScoredRun, b: ScoredRun) -> Iterator[str]:
    if not a.params or not b.params:
        yield f"{'B' if a.params else 'A'} has no record of its params."
        return
    alike = a.recorder == b.recorder
    keys = a.params.keys() | b.params.keys() if alike else a.params.keys() & b.params.keys()
    differing = sorted(key for key in keys if a.params.get(key) != b.params.get(key))
    among = "" if alike else ", of those that both record"
    yield f"Params that differ{among}:" if differing else f"No param differs{among}."
    for key in differing:
        old, new = (one_line(str(each.params.get(key, "(not set)")), 100) for each in (a, b))
        yield f"  {one_line(key, 100)}: {old} -> {new}"


def _changes(name: str, pairs: pl.DataFrame, count: int) -> Iterator[str]:
    for verb, won in (("won", True), ("lost", False)):
        rows = pairs.filter(right=not won, right_b=won)
        if len(rows) and count:
            yield f"\nTasks that B {verb} ({name}):"
        for row in rows.head(count).iter_rows(named=True):
            yield f"  {one_line(row['id_b'], 40)}: {one_line(row['question'], 110)}"
            a, b = _excerpts(row["response"], row["response_b"])
            yield f"    A {row['outcome']}: {a}"
            yield f"    B {row['outcome_b']}: {b}"
        if len(rows) > count > 0:
            yield f"  There are {len(rows) - count:,} more. Raise -n to see them."


def _excerpts(*responses: str) -> Iterator[str]:
    """Each answer up to just after the last difference, since a worked solution ends in its result
    and two queries may end alike."""
    answers = [" ".join((final_answer(each) or "(no answer)").split()) for each in responses]
    backwards = enumerate(zip_longest(*map(reversed, answers)))
    alike = next((count for count, (a, b) in backwards if a != b), 0)
    for answer in answers:
        end = max(len(answer) - max(alike - _CONTEXT_CHARS, 0), _EXCERPT_CHARS)
        start = end - _EXCERPT_CHARS
        excerpt = one_line(answer[start:end], _EXCERPT_CHARS)
        yield "…" * (start > 0) + excerpt + "…" * (end < len(answer))
