"""The search on dev: candidates race on ever more tasks, and those far below the frontier leave."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from coa_core.evaluation.summary import compare
from coa_core.xmas.candidates import Candidate
from coa_core.xmas.verdicts import CHEAPER, CandidateRunner, scores

_FIRST_ROUND = 16


class Point(NamedTuple):
    accuracy: float
    cost: float


def point_of(table: pl.DataFrame) -> Point:
    found = scores(table)
    return Point(found["accuracy"], found["cost_per_task"])


def frontier(points: Mapping[str, Point]) -> list[str]:
    """Cheapest first, each more accurate than all before it. Of equals, the first that is named."""
    names: list[str] = []
    for name in sorted(points, key=lambda name: (points[name].cost, -points[name].accuracy)):
        if not names or points[name].accuracy > points[names[-1]].accuracy:
            names.append(name)
    return names


async def race(
    runner: CandidateRunner,
    candidates: Mapping[str, Candidate],
    singles: Mapping[str, pl.DataFrame],
    affordable: Callable[[pl.DataFrame], bool],
) -> dict[str, pl.DataFrame]:
    """Each candidate's answers, to as many tasks as it stayed for. Each round doubles them."""
    tables: dict[str, pl.DataFrame] = {}
    running, done = list(candidates), 0
    while running and done < len(runner.tasks):
        until = max(2 * done, _FIRST_ROUND)
        part = replace(runner, tasks=runner.tasks[done:until], label=f"dev from {done + 1}")
        for name, table in (await part.run({n: candidates[n] for n in running})).items():
            tables[name] = pl.concat([tables[name], table]) if done else table
        field = {name: table.head(until) for name, table in singles.items()}
        field |= {name: tables[name] for name in running if affordable(tables[name])}
        running, done = [name for name in _survivors(field) if name in candidates], until
    return tables


def _survivors(field: Mapping[str, pl.DataFrame]) -> list[str]:
    """The frontier, and the nearer half of those that chance may have put below it."""
    points = {name: point_of(table) for name, table in field.items()}
    front, gaps = frontier(points), {}
    for name in (name for name in field if name not in front):
        rival = [each for each in front if points[each].cost <= points[name].cost][-1]
        if (gap := compare(field[name], field[rival]))["ci_high"] > 0:
            gaps[name] = (-gap["difference"], points[name].cost)
    near = sorted(gaps, key=gaps.__getitem__)[: (len(field) - len(front) + 1) // 2]
    return [name for name in field if name in front or name in near]


def finalists(points: Mapping[str, Point], single: Point, margin: float) -> list[str]:
    """In the order of preference: more accurate for no more cost, more accurate at any cost, and
    as accurate for clearly less."""
    front = frontier(points)
    better = [name for name in front if points[name].accuracy > single.accuracy]
    free = [name for name in better if points[name].cost <= single.cost]
    cheap = (name for name in front if points[name].cost <= CHEAPER * single.cost)
    as_good = [name for name in cheap if points[name].accuracy >= single.accuracy - margin]
    return list(dict.fromkeys(free[-1:] + better[-1:] + as_good[:1]))
