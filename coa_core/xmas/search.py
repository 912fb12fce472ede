"""Searches on dev, and compares each finalist with what a user could run in its place."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import polars as pl

from coa_core.evaluation.summary import accuracy, compare, summarise
from coa_core.xmas.candidates import Candidate, CandidateRunner, cost_of

BETTER, AS_GOOD, SINGLE = "better", "as good and cheaper", "use the single model"
_CHEAPER = 0.9  # A system counts as cheaper at up to this share of the single model's cost.
_FIRST_ROUND = 16


def scores(table: pl.DataFrame) -> dict[str, Any]:
    return summarise(table) | {"cost_per_task": cost_of(table)}


def judged(
    table: pl.DataFrame, rivals: Mapping[str, pl.DataFrame], tested: int, margin: float
) -> dict[str, Any]:
    """A system is better only if every paired interval lies above zero. The intervals are widened
    for the number of systems that are `tested` at once, by Bonferroni's rule."""
    gaps = {name: compare(table, rival, tested) for name, rival in rivals.items()}
    verdicts = {name: verdict(gap) for name, gap in gaps.items()}
    wins = set(verdicts.values()) == {BETTER}
    saves = (
        cost_of(table) <= _CHEAPER * cost_of(rivals["single"])
        and gaps["single"]["ci_low"] > -margin
    )
    fallbacks = table["fallbacks"].explode().drop_nulls().to_list()
    return (
        scores(table)
        | {f"over_{name}": gap | {"verdict": verdicts[name]} for name, gap in gaps.items()}
        | {name: scores(rival) for name, rival in rivals.items() if name != "single"}
        | {"by_domain": _by_domain(table, rivals["single"]), "answered_by": _answered_by(table)}
        | {"fallbacks": {name: fallbacks.count(name) for name in sorted(set(fallbacks))}}
        | {"cost_matched": cost_of(rivals["voting"]) >= cost_of(table) * (1 - 1e-9), "wins": wins}
        | {"verdict": BETTER if wins else AS_GOOD if saves else SINGLE}
    )


def _by_domain(table: pl.DataFrame, single: pl.DataFrame) -> dict[str, Any]:
    parts = {name: table.filter(domain=name) for name in table["domain"].unique().sort()}
    return {
        name: accuracy(rows)
        | {"cost_per_task": cost_of(rows), "over_single": compare(rows, single)}
        for name, rows in parts.items()
    }


def _answered_by(table: pl.DataFrame) -> dict[str, float]:
    counts = Counter(filter(None, table["member"]))
    return {name: count / len(table) for name, count in counts.most_common()}


def verdict(gap: Mapping[str, float]) -> str:
    return BETTER if gap["ci_low"] > 0 else "worse" if gap["ci_high"] < 0 else "no clear difference"


class Point(NamedTuple):
    accuracy: float
    cost: float


def point_of(table: pl.DataFrame) -> Point:
    found = scores(table)
    return Point(found["accuracy"], found["cost_per_task"])


def frontier(points: Mapping[str, Point]) -> list[str]:
    """Returns the Pareto frontier, cheapest first. Of equal points, the first is kept."""
    names: list[str] = []
    for name in sorted(points, key=lambda name: (points[name].cost, -points[name].accuracy)):
        if not names or points[name].accuracy > points[names[-1]].accuracy:
            names.append(name)
    return names


async def race(
    runner: CandidateRunner,
    candidates: Mapping[str, Candidate],
    finished: Mapping[str, pl.DataFrame],
    affordable: Callable[[pl.DataFrame], bool],
) -> dict[str, pl.DataFrame]:
    """Returns each candidate's answers until it was dropped. Each round doubles the tasks.

    They also race the `finished` systems, which have answered every task.
    """
    tables: dict[str, pl.DataFrame] = {}
    running, done = list(candidates), 0
    while running and done < len(runner.tasks):
        until = max(2 * done, _FIRST_ROUND)
        part = replace(runner, tasks=runner.tasks[done:until], label=f"dev from {done + 1}")
        for name, table in (await part.run({n: candidates[n] for n in running})).items():
            tables[name] = pl.concat([tables[name], table]) if done else table
        field = {name: table.head(until) for name, table in finished.items()}
        field |= {name: tables[name] for name in running if affordable(tables[name])}
        running, done = [name for name in _survivors(field) if name in candidates], until
    return tables


def finalists(points: Mapping[str, Point], single: Point, margin: float) -> list[str]:
    """Returns the finalists in order of preference: more accurate for no more cost, more accurate
    at any cost, and as accurate for clearly less."""
    front = frontier(points)
    better = [name for name in front if points[name].accuracy > single.accuracy]
    free = [name for name in better if points[name].cost <= single.cost]
    cheap = (name for name in front if points[name].cost <= _CHEAPER * single.cost)
    as_good = [name for name in cheap if points[name].accuracy >= single.accuracy - margin]
    return list(dict.fromkeys(free[-1:] + better[-1:] + as_good[:1]))


def _survivors(field: Mapping[str, pl.DataFrame]) -> list[str]:
    """Returns the frontier, and the nearer half of those not significantly below it."""
    points = {name: point_of(table) for name, table in field.items()}
    front, gaps = frontier(points), {}
    for name in (name for name in field if name not in front):
        rival = [each for each in front if points[each].cost <= points[name].cost][-1]
        if (gap := compare(field[name], field[rival]))["ci_high"] > 0:
            gaps[name] = (-gap["difference"], points[name].cost)
    near = sorted(gaps, key=gaps.__getitem__)[: (len(field) - len(front) + 1) // 2]
    return [name for name in field if name in front or name in near]
