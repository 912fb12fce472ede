"""The four tests of the CoMAS paper: teams in which a checkpoint plays every role."""

from functools import partial
from typing import Any

from pydantic import PositiveFloat, PositiveInt

from coa_core.evaluation.attempts import EvalJob, EvalRunner
from coa_core.evaluation.summary import summarise
from coa_core.rollouts.agent import Agent
from coa_core.runtime.params import CheckpointName
from coa_core.system.settings import Settings
from coa_core.types import Chat, Task, derive_seed
from coa_core.xmas.functions import FUNCTIONS, Function
from coa_core.xmas.solvers import Caller
from coa_core.xmas.teams import TEAMS

_SETUPS = ("single", "consistency", "dialogue", "debate")


class TeamSetups(Settings):
    models: tuple[CheckpointName, ...] = ("comas",)
    """Those of `evaluate.models` that are tested."""
    tasks: PositiveInt | None = None
    """The first so many. By default all."""
    temperature: PositiveFloat = 0.7
    """Of every call."""
    max_tokens: PositiveInt = 256
    """Of the user's turns in the dialogue."""

    async def measure(
        self, name: str, agent: Agent, runner: EvalRunner, tasks: list[Task], seed: int
    ) -> dict[str, Any]:
        caller = Caller(self.max_tokens, self.temperature, derive_seed(seed, "ways"))
        members = dict[Function, Chat].fromkeys(FUNCTIONS, agent)
        solvers = [partial(caller.together, TEAMS[way].program, members) for way in _SETUPS]
        jobs = [EvalJob(solver, tasks[: self.tasks]) for solver in solvers]
        tables = await runner.run(f"teams of {name}", jobs)
        return {way: summarise(table) for way, table in zip(_SETUPS, tables, strict=True)}
