"""Searches on dev, and compares each finalist with what a user could run in its place."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import polars as pl

from coa_core.evaluation.runner import EvalJob, EvalRunner
from coa_core.evaluation.scaling import graded, voted
from coa_core.evaluation.summary import compare, counted, summarise
from coa_core.rollouts.attempt import Attempt
from coa_core.system.concurrency import each
from coa_core.types import Chat, Problem, Task
from coa_core.xmas.candidates import Candidate
from coa_core.xmas.role_assignment import ALL
from coa_core.xmas.saved_team import program_of
from coa_core.xmas.team import TeamSolver

BETTER, AS_GOOD, SINGLE = "better", "as good and cheaper", "use the single model"
_CHEAPER = 0.9  # A system counts as cheaper at up to this share of the single model's cost.
_FIRST_ROUND = 16


@dataclass(frozen=True)
class CandidateRunner:
    runner: EvalRunner
    caller: TeamSolver
    members: Mapping[str, Chat]
    tasks: Sequence[Task]
    label: str

    async def run(self, candidates: Mapping[str, Candidate]) -> dict[str, pl.DataFrame]:
        """Equal candidates are run once. A call that any has made before is replayed."""
        every = list(candidates.values())
        distinct = [one for at, one in enumerate(every) if one not in every[:at]]
        jobs = [EvalJob(partial(self._solve, one), self.tasks) for one in distinct]
        tables = await self.runner.run(self.label, jobs)
        return {name: tables[distinct.index(one)] for name, one in candidates.items()}

    async def vote(
        self, model: str, rivals: Sequence[pl.DataFrame], most: int
    ) -> list[tuple[int, pl.DataFrame]]:
        """Returns for each rival a sample count that costs as much, and the model's vote."""

        async def more(count: int) -> list[pl.DataFrame]:
            numbers = range(len(samples), min(len(samples) + count, most))
            jobs = [
                EvalJob(partial(self.caller.sample, self.members[model], n), self.tasks)
                for n in numbers
            ]
            return await self.runner.run(f"{self.label}, votes from {len(samples) + 1}", jobs)

        async def keys(rows: list[dict[str, Any]]) -> list[str | None]:
            problem = Problem("", rows[0]["question"], rows[0]["kind"], "") if rows else None
            return await self.caller.keys(problem, [r["response"] for r in rows]) if problem else []

        samples: list[pl.DataFrame] = []
        samples += await more(1)
        budgets = [_cost(table) for table in rivals]
        while (
            len(samples) < most
            and (short := max(budgets, default=0) - sum(map(_cost, samples))) > 0
        ):
            samples += await more(math.ceil(short / (_cost(samples[0]) or short)))
        spent = pl.Series(map(_cost, samples)).cum_sum()
        counts = [min(int((spent < budget).sum()) + 1, len(samples)) for budget in budgets]
        votes = {
            n: voted(samples[:n], await each(keys, graded(samples[:n]), self.runner.at_once))
            for n in dict.fromkeys(counts)
        }
        return [(count, votes[count]) for count in counts]

    async def _solve(self, candidate: Candidate, problem: Problem) -> Attempt:
        own = candidate.unseen.get(problem.id, candidate)
        roles = own.roles.get(problem.domain, own.roles[ALL])
        cast = {function: self.members[name] for function, name in roles.items()}
        named = {name: self.members[name] for name in own.members}
        return await self.caller.together(
            program_of(own.program, own.options), cast, problem, named
        )


def scores(table: pl.DataFrame) -> dict[str, Any]:
    return summarise(table) | {"cost_per_task": _cost(table)}


def judged(
    table: pl.DataFrame, rivals: Mapping[str, pl.DataFrame], tested: int, margin: float
) -> dict[str, Any]:
    """A system is better only if every paired interval lies above zero. The intervals are widened
    for the number of systems that are `tested` at once, by Bonferroni's rule."""
    gaps = {name: compare(table, rival, tested) for name, rival in rivals.items()}
    verdicts = {name: verdict(gap) for name, gap in gaps.items()}
    wins = set(verdicts.values()) == {BETTER}
    saves = (
        _cost(table) <= _CHEAPER * _cost(rivals["single"]) and gaps["single"]["ci_low"] > -margin
    )
    fallbacks = table["fallbacks"].explode().drop_nulls().to_list()
    return (
        scores(table)
        | {f"over_{name}": gap | {"verdict": verdicts[name]} for name, gap in gaps.items()}
        | {name: scores(rival) for name, rival in rivals.items() if name != "single"}
        | {"fallbacks": {name: fallbacks.count(name) for name in sorted(set(fallbacks))}}
        | {"cost_matched": _cost(rivals["voting"]) >= _cost(table) * (1 - 1e-9), "wins": wins}
        | {"verdict": BETTER if wins else AS_GOOD if saves else SINGLE}
    )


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
    singles: Mapping[str, pl.DataFrame],
    affordable: Callable[[pl.DataFrame], bool],
) -> dict[str, pl.DataFrame]:
    """Returns each candidate's answers until it was dropped. Each round doubles the tasks."""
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


def _cost(table: pl.DataFrame) -> float:
    rows = counted(table)
    return round(float(rows["cost"].sum()) / max(len(rows), 1), 12)
