"""The systems that the search tries, and how one is run on tasks."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import polars as pl

from coa_core.evaluation.runner import EvalJob, EvalRunner
from coa_core.evaluation.scaling import graded, voted
from coa_core.evaluation.summary import counted
from coa_core.rollouts.attempt import Attempt
from coa_core.system.concurrency import each
from coa_core.types import Chat, Problem, Reply, Task
from coa_core.xmas.cascade import PROGRAM, Plan
from coa_core.xmas.role_assignment import ALL, Roles
from coa_core.xmas.saved_team import program_of
from coa_core.xmas.team import TeamSolver


@dataclass(frozen=True)
class Candidate:
    program: str
    roles: dict[str, Roles]
    options: dict[str, Any] = field(default_factory=dict)
    members: tuple[str, ...] = ()  # the members that its program asks by name
    # For each dev task, the same candidate fitted without that task.
    unseen: Mapping[str, "Candidate"] = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, plans: Mapping[str, Plan]) -> Self:
        """Returns the cascade with these plans, by domain."""
        options = {name: plan.model_dump(mode="json") for name, plan in plans.items()}
        members = dict.fromkeys(step.member for plan in plans.values() for step in plan.steps)
        return cls(PROGRAM, {ALL: {}}, {"plans": options}, tuple(members))

    @property
    def models(self) -> set[str]:
        return {*self.members, *(name for roles in self.roles.values() for name in roles.values())}

    def all_played_by(self, model: str) -> "Candidate":
        roles = {domain: dict.fromkeys(roles, model) for domain, roles in self.roles.items()}
        return Candidate(self.program, roles, self.options, self.members)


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
        jobs = [
            EvalJob(partial(self._solve, one), self.tasks, names_members=True) for one in distinct
        ]
        tables = await self.runner.run(self.label, jobs)
        return {name: tables[distinct.index(one)] for name, one in candidates.items()}

    async def vote(
        self, model: str, rivals: Sequence[pl.DataFrame], most: int
    ) -> list[tuple[int, pl.DataFrame]]:
        """Returns for each rival a sample count that costs as much, and the model's vote. A sample
        that fails its check has no vote."""
        problems = {task.id: task.problem for task in self.tasks}

        async def more(count: int) -> list[pl.DataFrame]:
            sample = partial(self.caller.sample, self.members[model])
            numbers = range(len(samples), min(len(samples) + count, most))
            jobs = [EvalJob(partial(sample, n), self.tasks, names_members=True) for n in numbers]
            return await self.runner.run(f"{self.label}, votes from {len(samples) + 1}", jobs)

        async def keys(rows: list[dict[str, Any]]) -> list[str | None]:
            if len(rows) < 2:
                return [None] * len(rows)
            problem, texts = problems[rows[0]["id"]], [row["response"] for row in rows]
            checks = [await self.caller.checker(problem, Reply(t, 0, 0, False)) for t in texts]
            pairs = zip(await self.caller.keys(problem, texts), checks, strict=True)
            return [None if check.passed is False else key for key, check in pairs]

        samples: list[pl.DataFrame] = []
        samples += await more(1)
        budgets = [cost_of(table) for table in rivals]
        while (
            len(samples) < most
            and (short := max(budgets, default=0) - sum(map(cost_of, samples))) > 0
        ):
            samples += await more(math.ceil(short / (cost_of(samples[0]) or short)))
        spent = pl.Series(map(cost_of, samples)).cum_sum()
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


def cost_of(table: pl.DataFrame) -> float:
    rows = counted(table)
    return round(float(rows["cost"].sum()) / max(len(rows), 1), 12)
