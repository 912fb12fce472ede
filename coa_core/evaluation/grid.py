"""X-MAS-Bench: model × function × domain. Everything but the tested model is fixed."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl

from coa_core.evaluation.attempts import LOST, Attempt, Examiner, Paper, summarise
from coa_core.programs.functions import FUNCTIONS, Calls, Function, read_verdict
from coa_core.rollouts.usage import Session
from coa_core.types import Chat, Grade, Problem, Reply, Task, derive_seed


@dataclass(frozen=True)
class Caller:
    max_tokens: int
    temperature: float
    seed: int

    def calls(self, problem: Problem) -> Calls:
        session = Session(derive_seed(self.seed, problem.id))
        return Calls(problem.question, session, self.max_tokens, self.temperature)

    async def alone(self, model: Chat, problem: Problem, call: object = "qa") -> Attempt:
        calls = self.calls(problem)
        return attempt_of(await calls.answer(model, call), calls)


def attempt_of(reply: Reply, calls: Calls) -> Attempt:
    return Attempt(reply.text or None, reply.truncated, calls.session.usage)


@dataclass(frozen=True)
class Draft:
    text: str
    correct: bool


@dataclass(frozen=True)
class Bench:
    examiner: Examiner
    caller: Caller
    helpers: Sequence[Chat]
    max_roles: int

    async def run(self, pool: Mapping[str, Chat], tasks: Sequence[Task]) -> pl.DataFrame:
        """A row for each model, function and task."""
        drafts = await self._drafts(tasks)
        tasks = [task for task in tasks if task.id in drafts]

        async def agrees(task: Task, response: str) -> Grade:
            return Grade(read_verdict(response) == drafts[task.id][0].correct)

        papers = {
            (name, function): Paper(
                partial(self._attempt, model, function, drafts),
                tasks,
                agrees if function == "evaluation" else None,
            )
            for name, model in pool.items()
            for function in FUNCTIONS
        }
        tables = await self.examiner.examine("grid", list(papers.values()))
        return pl.concat(
            table.with_columns(model=pl.lit(name), function=pl.lit(function))
            for (name, function), table in zip(papers, tables, strict=True)
        )

    async def _drafts(self, tasks: Sequence[Task]) -> dict[str, list[Draft]]:
        """The helpers' answers, made once, in a seeded order. The first is revised and judged."""
        drafts: dict[str, list[Draft]] = {task.id: [] for task in tasks}
        papers = [
            Paper(partial(self.caller.alone, helper, call=("helper", number)), tasks)
            for number, helper in enumerate(self.helpers, 1)
        ]
        for table in await self.examiner.examine("helpers", papers):
            for id_, text, outcome in table.select("id", "response", "outcome").rows():
                if outcome not in LOST:
                    drafts[id_].append(Draft(text, outcome == "right"))
        return {
            id_: random.Random(derive_seed(self.caller.seed, id_)).sample(made, len(made))
            for id_, made in drafts.items()
            if made
        }

    async def _attempt(
        self, model: Chat, function: Function, drafts: Mapping[str, list[Draft]], problem: Problem
    ) -> Attempt:
        calls, texts = self.caller.calls(problem), [draft.text for draft in drafts[problem.id]]
        match function:
            case "qa":
                reply = await calls.answer(model, function)
            case "revise":
                reply = await calls.revise(model, function, texts[0])
            case "aggregation":
                reply = await calls.aggregate(model, function, texts)
            case "evaluation":
                reply = await calls.evaluate(model, function, texts[0])
            case "planning":
                reply = await self._follow_plan(model, calls)
        return attempt_of(reply, calls)

    async def _follow_plan(self, model: Chat, calls: Calls) -> Reply:
        """The helpers play the planned roles in turn. With no list of roles, no answer."""
        roles = await calls.plan(model, "plan", "experts to work on this in turn", self.max_roles)
        reply = Reply("", 0, 0, truncated=False)
        for turn, role in enumerate(roles):
            before = f"\nWork so far: {reply.text}" if turn else ""
            helper = self.helpers[turn % len(self.helpers)]
            reply = await calls.answer(helper, ("role", turn), f"Your role: {role}{before}")
        return reply


def cells(results: pl.DataFrame) -> pl.DataFrame:
    keys = ("model", "function", "domain")
    groups = results.group_by(keys, maintain_order=True)
    return pl.DataFrame(
        [dict(zip(keys, key, strict=True)) | summarise(rows) for key, rows in groups]
    )


def best_model(grid: pl.DataFrame, function: Function, domain: str | None = None) -> str:
    """Ties go to the better at this function in all domains, then overall, then the first."""
    in_function = pl.col("function") == function
    in_cell = in_function & (pl.col("domain") == (domain or ""))
    scores = grid.group_by("model", maintain_order=True).agg(
        cell=pl.col("accuracy").filter(in_cell).sum(),
        function=pl.col("right").filter(in_function).sum() / pl.col("n").filter(in_function).sum(),
        overall=pl.col("right").sum() / pl.col("n").sum(),
    )
    return scores.sort("cell", "function", "overall", descending=True, maintain_order=True)[0, 0]
