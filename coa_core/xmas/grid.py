"""X-MAS-Bench: model × function × domain. Everything but the tested model is fixed."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl

from coa_core.evaluation.intervals import mean_of_shares
from coa_core.evaluation.runner import EvalJob, EvalRunner
from coa_core.evaluation.scoring import LOST
from coa_core.evaluation.summary import counted, summarise
from coa_core.rollouts.attempt import Attempt
from coa_core.types import Chat, Grade, Problem, Reply, Task, derive_seed
from coa_core.xmas.functions import FUNCTIONS, Function, read_list, read_verdict
from coa_core.xmas.team import TeamSolver, replied

_BALANCED = ("balanced_accuracy", "balanced_low", "balanced_high")


@dataclass(frozen=True)
class Draft:
    text: str
    correct: bool


_Drafts = Mapping[str, list[Draft]]  # by task. The first is the one that is revised and judged.


@dataclass(frozen=True)
class Bench:
    runner: EvalRunner
    caller: TeamSolver
    helpers: Mapping[str, Chat]
    max_roles: int

    async def helper_answers(self, tasks: Sequence[Task]) -> pl.DataFrame:
        """Returns at least three helper answers per task. Fewer than three helpers take turns."""
        names = [
            list(self.helpers)[n % len(self.helpers)] for n in range(max(3, len(self.helpers)))
        ]
        jobs = [
            EvalJob(partial(self._helped, self.helpers[name], number), tasks)
            for number, name in enumerate(names)
        ]
        tables = zip(names, await self.runner.run("helpers", jobs), strict=True)
        return pl.concat(table.with_columns(model=pl.lit(name)) for name, table in tables)

    async def run(
        self, pool: Mapping[str, Chat], tasks: Sequence[Task], helped: pl.DataFrame
    ) -> pl.DataFrame:
        """Returns a row for each model, function and task."""
        drafts = self._shuffled(helped)
        tasks = [task for task in tasks if task.id in drafts]

        async def agrees(task: Task, response: str) -> Grade:
            return Grade(read_verdict(response) == drafts[task.id][0].correct)

        jobs = {
            (name, function): EvalJob(
                partial(self._attempt, model, function, drafts),
                tasks,
                agrees if function == "evaluation" else None,
            )
            for name, model in pool.items()
            for function in FUNCTIONS
        }
        tables = await self.runner.run("grid", list(jobs.values()))
        truths = pl.Series([drafts[task.id][0].correct for task in tasks], dtype=pl.Boolean)
        return pl.concat(
            table.with_columns(model=pl.lit(name), function=pl.lit(function), draft_right=truths)
            for (name, function), table in zip(jobs, tables, strict=True)
        )

    async def _helped(self, helper: Chat, number: int, problem: Problem) -> Attempt:
        return await self.caller.alone(helper, problem, "helper", number)

    def _shuffled(self, helped: pl.DataFrame) -> _Drafts:
        drafts: dict[str, list[Draft]] = {}
        for id_, text, outcome in helped["id", "response", "outcome"].rows():
            if outcome not in LOST:
                drafts.setdefault(id_, []).append(Draft(text, outcome == "right"))
        return {
            id_: random.Random(derive_seed(self.caller.seed, id_)).sample(made, len(made))
            for id_, made in drafts.items()
        }

    async def _attempt(
        self, model: Chat, function: Function, drafts: _Drafts, problem: Problem
    ) -> Attempt:
        calls, texts = self.caller.calls(problem), [draft.text for draft in drafts[problem.id]]
        match function:
            case "qa":
                reply = await calls.answer(model)
            case "revise":
                check = await calls.checker(problem, Reply(texts[0], 0, 0, False))
                reply = await calls.revise(model, check.draft or texts[0], check.feedback)
            case "aggregation":
                reply = await calls.aggregate(model, texts)
            case "evaluation":
                reply = await calls.evaluate(model, texts[0])
            case "planning":
                plan = await calls.plan(model, "experts to work on this in turn", self.max_roles)
                reply = await self._follow(plan, problem)
        return replied(reply, calls)

    async def _follow(self, plan: Reply, problem: Problem) -> Reply:
        """Has the helpers play the plan's roles in turn, billed apart. No roles means no answer."""
        calls, helpers = self.caller.calls(problem, "roles"), list(self.helpers.values())
        reply = Reply("", 0, 0, plan.truncated)
        for turn, role in enumerate(read_list(plan.text)[: self.max_roles]):
            before = f"\nWork so far: {reply.text}" if turn else ""
            reply = await calls.answer(helpers[turn % len(helpers)], f"Your role: {role}{before}")
        return reply


def cells(results: pl.DataFrame) -> pl.DataFrame:
    keys = ("model", "function", "domain")
    made = [
        dict(zip(keys, key, strict=True))
        | summarise(rows)
        | _balanced(rows)
        | {"cost": rows["cost"].mean()}
        for key, rows in results.group_by(keys, maintain_order=True)
    ]
    return pl.DataFrame(made, schema_overrides=dict.fromkeys(_BALANCED, pl.Float64))


def _balanced(rows: pl.DataFrame) -> dict[str, float | None]:
    """Returns the mean accuracy on right and on wrong drafts, if the cell has both."""
    sides = [counted(rows.filter(draft_right=truth)) for truth in (True, False)]
    if rows["function"][0] != "evaluation" or not all(map(len, sides)):
        return dict.fromkeys(_BALANCED)
    counts = [(len(side.filter(outcome="right")), len(side)) for side in sides]
    return dict(zip(_BALANCED, mean_of_shares(counts), strict=True))
