"""Opens checkpoints as agents, and scores them on tasks."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import polars as pl

from coa_core.data.tables import load_tasks
from coa_core.evaluation.plain import PlainSolver
from coa_core.evaluation.runner import EvalJob, EvalRunner
from coa_core.evaluation.summary import accuracy
from coa_core.models.folders import base_of
from coa_core.models.remote.endpoint import Endpoint
from coa_core.rollouts.agent import Agent
from coa_core.rollouts.attempt import Attempt, Solver, solve
from coa_core.rollouts.settings import AgentSettings
from coa_core.runtime import paths
from coa_core.runtime.checkpoints import Checkpoint
from coa_core.system.settings import result_settings
from coa_core.types import Task

if TYPE_CHECKING:
    from coa_core.runtime.resources import Runtime


@dataclass(frozen=True, kw_only=True)
class PlainCheckpoint(Checkpoint):
    """Weights that are asked as the `plain` baseline, and not as an agent."""

    max_tokens: int
    passages: int | None
    system: str = ""


async def open_agent(runtime: "Runtime", checkpoint: Checkpoint, limits: AgentSettings) -> Agent:
    policy = await runtime.host.open(checkpoint.source)
    return Agent(policy, runtime.tools, checkpoint.settings(limits), checkpoint.distilled)


async def cached_agent(
    runtime: "Runtime", checkpoint: Checkpoint, limits: AgentSettings, temperature: float, seed: int
) -> Callable[..., Awaitable[Attempt]]:
    """Returns a solver that also takes the number of an `attempt`, and keeps its episodes."""
    agent = partial(solve, await open_agent(runtime, checkpoint, limits), temperature, seed)
    settings = [result_settings(limits), checkpoint.distilled, temperature]
    key = runtime.episodes.key(solve.__module__, [checkpoint.source], [*settings, seed])
    return runtime.episodes.around(agent, key, [checkpoint.source])


async def open_plain(
    runtime: "Runtime",
    model: str | Endpoint,
    like: PlainCheckpoint,
    temperature: float,
    seed: int,
) -> Solver:
    """The `model` is asked with the limits of `like`."""
    search = runtime.passages(like.passages)
    plain = PlainSolver(
        await runtime.chat(model),
        search,
        like.max_tokens,
        temperature,
        seed,
        like.system,
        runtime.tools,
    )
    settings = [like.max_tokens, like.passages, temperature, like.system]
    key = runtime.episodes.key(PlainSolver.__module__, [model], [*settings, seed])
    return runtime.episodes.around(plain, key, [model], by_domain=True)


async def evaluate_checkpoints(
    runtime: "Runtime",
    runner: EvalRunner,
    checkpoints: Mapping[str, Checkpoint],
    limits: AgentSettings,
    tasks: list[Task],
    temperature: float,
    seed: int,
) -> dict[str, pl.DataFrame]:
    """Adapters on one base run in one batch. Weights that were handed on unchanged run once."""

    async def solver(checkpoint: Checkpoint) -> Solver:
        if isinstance(checkpoint, PlainCheckpoint):
            return await open_plain(runtime, checkpoint.source, checkpoint, temperature, seed)
        return await cached_agent(runtime, checkpoint, limits, temperature, seed)

    tables: dict[Checkpoint, pl.DataFrame] = {}
    first: dict[Checkpoint, Checkpoint] = {}
    weights = {name: first.setdefault(each.weights, each) for name, each in checkpoints.items()}
    for base in dict.fromkeys(base_of(each.source) for each in weights.values()):
        group = [each for each in dict.fromkeys(weights.values()) if base_of(each.source) == base]
        async with runtime.host.borrowing():
            jobs = [EvalJob(await solver(each), tasks) for each in group]
            names = ([name for name in weights if weights[name] == each] for each in group)
            label = ", ".join(map("=".join, names))  # `coa show` reads each job's names from it
            tables |= zip(group, await runner.run(label, jobs), strict=True)
    return {name: tables[each] for name, each in weights.items()}


async def best_on_dev(
    runtime: "Runtime",
    runner: EvalRunner,
    agents: Sequence[Checkpoint],
    limits: AgentSettings,
    seed: int,
) -> tuple[int, dict[str, float]]:
    """The number of the best agent, and if there are several the greedy accuracy of each."""
    if len(agents) == 1:
        return 0, {}
    named = {f"agent{number}": agent for number, agent in enumerate(agents)}
    dev = load_tasks(paths.split("dev"))
    tables = await evaluate_checkpoints(runtime, runner, named, limits, dev, 0.0, seed)
    scores = {name: accuracy(table)["accuracy"] for name, table in tables.items()}
    return list(scores.values()).index(max(scores.values())), scores
