"""Mixed teams on test, each against three things that a user could run in its place."""

import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl

from coa_core.evaluation.attempts import Attempt, EvalJob, EvalRunner
from coa_core.evaluation.scaling import voted
from coa_core.evaluation.summary import compare, counted, summarise
from coa_core.types import Chat, Problem, Task
from coa_core.xmas.role_assignment import Roles
from coa_core.xmas.solvers import Caller
from coa_core.xmas.team import Team


@dataclass(frozen=True)
class Lineup:
    program: Callable[[Team], Awaitable[str]]
    roles: Mapping[str, Roles]  # by domain

    def all_played_by(self, model: str) -> "Lineup":
        return Lineup(
            self.program, {d: dict.fromkeys(roles, model) for d, roles in self.roles.items()}
        )

    @property
    def models(self) -> set[str]:
        return {model for roles in self.roles.values() for model in roles.values()}


@dataclass(frozen=True)
class Contest:
    runner: EvalRunner
    caller: Caller
    members: Mapping[str, Chat]
    tasks: Sequence[Task]

    async def play(self, lineups: Mapping[str, Lineup]) -> dict[str, pl.DataFrame]:
        """Equal lineups are run once."""
        every = list(lineups.values())
        distinct = [each for at, each in enumerate(every) if each not in every[:at]]
        jobs = [EvalJob(partial(self._solve, each), self.tasks) for each in distinct]
        tables = await self.runner.run("teams", jobs)
        return {name: tables[distinct.index(each)] for name, each in lineups.items()}

    async def vote(
        self, model: str, teams: Sequence[pl.DataFrame], most: int
    ) -> tuple[pl.DataFrame, list[tuple[int, pl.DataFrame]]]:
        """The model alone, and for each team the vote of as many samples as cost its tokens."""

        async def sample(number: int, problem: Problem) -> Attempt:
            return await self.caller.alone(self.members[model], problem, *[number] * (number > 0))

        async def more(count: int) -> list[pl.DataFrame]:
            numbers = range(len(samples), min(len(samples) + count, most))
            jobs = [EvalJob(partial(sample, number), self.tasks) for number in numbers]
            return await self.runner.run(f"votes from {len(samples) + 1}", jobs)

        samples: list[pl.DataFrame] = []
        samples += await more(1)
        budgets = [_tokens(table) for table in teams]
        while len(samples) < most and (short := max(budgets) - sum(map(_tokens, samples))) > 0:
            samples += await more(math.ceil(short / max(_tokens(samples[0]), 1)))
        spent = pl.Series(map(_tokens, samples)).cum_sum()
        counts = [min(int((spent < budget).sum()) + 1, len(samples)) for budget in budgets]
        return samples[0], [(count, voted(samples[:count])) for count in counts]

    async def _solve(self, lineup: Lineup, problem: Problem) -> Attempt:
        members = {f: self.members[name] for f, name in lineup.roles[problem.domain].items()}
        return await self.caller.together(lineup.program, members, problem)


def _tokens(table: pl.DataFrame) -> float:
    return summarise(table)["tokens_per_task"]


def scores(table: pl.DataFrame) -> dict[str, Any]:
    return summarise(table) | {"cost_per_task": counted(table)["cost"].mean() or 0.0}


def judged(mixed: pl.DataFrame, rivals: Mapping[str, pl.DataFrame]) -> dict[str, Any]:
    """A team wins only if all three paired intervals lie above zero."""
    gaps = {name: compare(mixed, table) for name, table in rivals.items()}
    verdicts = {name: verdict(gap) for name, gap in gaps.items()}
    fallbacks = mixed["fallbacks"].explode().drop_nulls().to_list()
    return (
        scores(mixed)
        | {f"over_{name}": gap | {"verdict": verdicts[name]} for name, gap in gaps.items()}
        | {name: scores(rivals[name]) for name in ("one_model", "voting")}
        | {"fallbacks": {name: fallbacks.count(name) for name in sorted(set(fallbacks))}}
        | {"cost_matched": _tokens(rivals["voting"]) >= _tokens(mixed)}
        | {"wins": set(verdicts.values()) == {"better"}}
    )


def verdict(gap: Mapping[str, float]) -> str:
    return (
        "better" if gap["ci_low"] > 0 else "worse" if gap["ci_high"] < 0 else "no clear difference"
    )
