"""Checkpoints as agents under examination."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import polars as pl

from coa_core.data.stored_tasks import load_tasks
from coa_core.evaluation.attempts import Attempt, Examiner, Paper, attempt_of
from coa_core.evaluation.summary import accuracy
from coa_core.programs.agent import Agent, AgentSettings
from coa_core.stages.shared import paths
from coa_core.stages.shared.checkpoints import Checkpoint
from coa_core.types import Problem, Task, derive_seed

if TYPE_CHECKING:
    from coa_core.stages.shared.runtime import Runtime


async def open_agent(runtime: "Runtime", checkpoint: Checkpoint, limits: AgentSettings) -> Agent:
    policy = await runtime.host.open(checkpoint.source)
    return Agent(policy, runtime.tools, limits, checkpoint.distilled)


async def solve(agent: Agent, temperature: float, seed: int, problem: Problem) -> Attempt:
    own = derive_seed(seed, "evaluate", problem.id)
    return attempt_of(await agent.run(problem.question, temperature, own))


async def examine_checkpoints(
    runtime: "Runtime",
    examiner: Examiner,
    checkpoints: Mapping[str, Checkpoint],
    limits: AgentSettings,
    tasks: list[Task],
    temperature: float,
    seed: int,
) -> dict[str, pl.DataFrame]:
    """Adapters on one base run in one batch. Weights that were handed on unchanged run once."""
    from coa_core.models.loading import base_of

    tables: dict[Checkpoint, pl.DataFrame] = {}
    weights = {name: replace(checkpoint, note="") for name, checkpoint in checkpoints.items()}
    for base in dict.fromkeys(base_of(each.source) for each in weights.values()):
        group = [each for each in dict.fromkeys(weights.values()) if base_of(each.source) == base]
        async with runtime.host.borrowing():
            agents = [await open_agent(runtime, each, limits) for each in group]
            papers = [Paper(partial(solve, agent, temperature, seed), tasks) for agent in agents]
            label = ", ".join(name for name, each in weights.items() if each in group)
            tables |= zip(group, await examiner.examine(label, papers), strict=True)
    return {name: tables[each] for name, each in weights.items()}


async def best_on_dev(
    runtime: "Runtime",
    examiner: Examiner,
    agents: Sequence[Checkpoint],
    limits: AgentSettings,
    seed: int,
) -> tuple[int, dict[str, float]]:
    """The number of the best agent, and if there are several the greedy accuracy of each."""
    if len(agents) == 1:
        return 0, {}
    named = {f"agent{number}": agent for number, agent in enumerate(agents)}
    dev = load_tasks(paths.split("dev"))
    tables = await examine_checkpoints(runtime, examiner, named, limits, dev, 0.0, seed)
    scores = {name: accuracy(table)["accuracy"] for name, table in tables.items()}
    return list(scores.values()).index(max(scores.values())), scores
