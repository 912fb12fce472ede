"""Testing a checkpoint by many samples: pass@k, the majority vote and best-of-N."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any

from pydantic import Field, PositiveFloat, PositiveInt

from coa_core.evaluation.runner import EvalJob, EvalRunner
from coa_core.evaluation.scaling import SampleRow, billed, graded, pass_at, voted
from coa_core.evaluation.summary import summarise
from coa_core.graders.agreement import Agreement
from coa_core.graders.keys import answer_key
from coa_core.models.remote.endpoint import ChatModel
from coa_core.rollouts.agent import Agent
from coa_core.rollouts.attempt import Attempt, solve
from coa_core.rollouts.tags import Block, shown
from coa_core.runtime.params import CheckpointName
from coa_core.system.errors import Outage
from coa_core.system.settings import Settings
from coa_core.types import Chat, Problem, Task, derive_seed
from coa_core.xmas.functions import Calls
from coa_core.xmas.team import TeamSolver


class Scaling(Settings):
    models: tuple[CheckpointName, ...] = ("rl",)
    """The checkpoints, among `evaluate.models`, that are sampled many times."""
    tasks: PositiveInt | None = None
    """This many tasks from the start of the split are sampled. The default is all of them."""
    samples: Annotated[int, Field(ge=2)] = 4
    """The number of samples of each task, which is the N of best-of-N."""
    temperature: PositiveFloat = 1.0
    """The temperature at which the samples are drawn."""
    selector: ChatModel | None = None
    """The model that picks the best of the samples. The default is `teacher.model`."""

    async def measure(
        self,
        name: str,
        agent: Agent,
        selector: Chat,
        runner: EvalRunner,
        tasks: list[Task],
        seed: int,
        agreement: Agreement,
    ) -> dict[str, Any]:
        tasks, seeds = tasks[: self.tasks], [derive_seed(seed, n) for n in range(self.samples)]
        jobs = [EvalJob(partial(solve, agent, self.temperature, each), tasks) for each in seeds]
        samples = await runner.run(f"samples of {name}", jobs)
        by_task = dict(zip((task.id for task in tasks), graded(samples), strict=True))

        keys = [
            await agreement(
                task.problem,
                [row["response"] or None for row in by_task[task.id]],
                [[Block(**block) for block in row["blocks"]] for row in by_task[task.id]],
            )
            for task in tasks
        ]

        async def best(problem: Problem) -> Attempt:
            return await picked(
                selector, TeamSolver(16, 0.0, seed).calls(problem), by_task[problem.id]
            )

        (chosen,) = await runner.run(f"best of {name}", [EvalJob(best, tasks)])
        ks = sorted({self.samples, *(2**n for n in range(self.samples.bit_length()))})
        return {
            "samples": self.samples,
            "pass_at": {str(k): pass_at(k, samples) for k in ks},
            "majority": summarise(voted(samples, keys)),
            "best_of_n": summarise(billed(chosen, [chosen, *samples]))
            | {"unreadable_picks": chosen["fallbacks"].list.len().sum()},
        }


async def picked(selector: Chat, calls: Calls, rows: Sequence[SampleRow]) -> Attempt:
    """The selector sees one solution for each distinct answer. No readable pick means the first."""
    if not rows:
        raise Outage("every sample of the task was lost")
    distinct = {answer_key(row["kind"], row["response"]): row for row in reversed(rows)}
    options = [row for row in rows if row["response"] and any(row is r for r in distinct.values())]
    places = [0]
    if len(options) > 1:
        work = [shown([(p["text"], p["trained"]) for p in row["pieces"]]) for row in options]
        places = await calls.rank(selector, [re.sub(r"\n+", "\n  ", text) for text in work], 1)
    row = options[places[0] if places else 0] if options else rows[0]
    return Attempt(
        row["response"] or None,
        usage=calls.session.usage,
        fallbacks=[] if places else ["selector"],
        state_reward=float(row["outcome"] == "right") if row["kind"] == "state" else None,
    )
