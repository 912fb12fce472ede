"""Testing a checkpoint by many samples: pass@k, the majority vote and best-of-N."""

from functools import partial
from typing import Annotated, Any

from pydantic import Field, PositiveFloat, PositiveInt

from coa_core.evaluation.attempts import Attempt, Examiner, Paper
from coa_core.evaluation.scaling import billed, graded, pass_at, picked, voted
from coa_core.evaluation.summary import summarise
from coa_core.evaluation.teamwork import Caller
from coa_core.programs.agent import Agent
from coa_core.settings import Settings
from coa_core.stages.shared.agents import solve
from coa_core.stages.shared.params import ChatModel, CheckpointName
from coa_core.types import Chat, Problem, Task, derive_seed


class Scaling(Settings):
    models: tuple[CheckpointName, ...] = ("rl",)
    """Those of `evaluate.models` that are sampled."""
    tasks: PositiveInt | None = None
    """The first so many. By default all."""
    samples: Annotated[int, Field(ge=2)] = 4
    """N, of each task."""
    temperature: PositiveFloat = 1.0
    """Of the samples."""
    selector: ChatModel | None = None
    """Picks the best of N. By default `teacher.model`."""

    async def measure(
        self,
        name: str,
        agent: Agent,
        selector: Chat,
        examiner: Examiner,
        tasks: list[Task],
        seed: int,
    ) -> dict[str, Any]:
        tasks, seeds = tasks[: self.tasks], [derive_seed(seed, n) for n in range(self.samples)]
        papers = [Paper(partial(solve, agent, self.temperature, each), tasks) for each in seeds]
        samples = await examiner.examine(f"samples of {name}", papers)
        by_task = dict(zip((task.id for task in tasks), graded(samples), strict=True))

        async def best(problem: Problem) -> Attempt:
            return await picked(selector, Caller(16, 0.0, seed).calls(problem), by_task[problem.id])

        (chosen,) = await examiner.examine(f"best of {name}", [Paper(best, tasks)])
        ks = sorted({self.samples, *(2**n for n in range(self.samples.bit_length()))})
        return {
            "samples": self.samples,
            "pass_at": {str(k): pass_at(k, samples) for k in ks},
            "majority": summarise(voted(samples)),
            "best_of_n": summarise(billed(chosen, [chosen, *samples]))
            | {"unreadable_picks": chosen["fallbacks"].list.len().sum()},
        }
