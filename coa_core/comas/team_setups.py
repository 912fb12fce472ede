"""The four tests of the CoMAS paper: teams in which a checkpoint plays every role."""

from functools import partial
from typing import Any

from pydantic import PositiveFloat, PositiveInt

from coa_core.evaluation.runner import EvalJob, EvalRunner
from coa_core.evaluation.summary import summarise
from coa_core.rollouts.agent import Agent
from coa_core.runtime.params import CheckpointName
from coa_core.system.settings import Settings
from coa_core.types import Chat, Task, derive_seed
from coa_core.xmas.checker import Checker
from coa_core.xmas.functions import FUNCTIONS, Function
from coa_core.xmas.team import TeamSolver
from coa_core.xmas.teams import TEAMS

_SETUPS = ("single", "consistency", "dialogue", "debate")


class TeamSetups(Settings):
    models: tuple[CheckpointName, ...] = ("comas",)
    """These checkpoints, among `evaluate.models`, are tested as teams of themselves."""
    tasks: PositiveInt | None = None
    """The teams get this many tasks from the start of the split. The default is all of them."""
    temperature: PositiveFloat = 0.7
    """Every call that these teams make is sampled at this temperature."""
    max_tokens: PositiveInt = 256
    """In the `dialogue` test, a turn of the model that plays the user has at most this many
    tokens."""

    async def measure(
        self, name: str, agent: Agent, runner: EvalRunner, tasks: list[Task], seed: int
    ) -> dict[str, Any]:
        seed, checker = derive_seed(seed, "ways"), Checker(agent.tools)
        caller = TeamSolver(self.max_tokens, self.temperature, seed, checker=checker)
        members = dict[Function, Chat].fromkeys(FUNCTIONS, agent)
        solvers = [partial(caller.together, TEAMS[way].program, members) for way in _SETUPS]
        jobs = [EvalJob(solver, tasks[: self.tasks]) for solver in solvers]
        tables = await runner.run(f"teams of {name}", jobs)
        return {way: summarise(table) for way, table in zip(_SETUPS, tables, strict=True)}
