"""The base model, the teacher and every checkpoint on the test split."""

from itertools import pairwise
from typing import Any, Literal, get_args

import polars as pl
from pydantic import NonNegativeFloat, PositiveInt

from coa_core.comas.team_setups import TeamSetups
from coa_core.data.stored_tasks import load_tasks
from coa_core.distill.teacher.solver import Teacher, TeacherParams
from coa_core.evaluation.attempts import EvalJob
from coa_core.evaluation.summary import accuracy_by, compare, summarise
from coa_core.models.reference import ModelName
from coa_core.rollouts.agent import AgentSettings
from coa_core.runtime import paths
from coa_core.runtime.agents import best_on_dev, evaluate_checkpoints, open_agent
from coa_core.runtime.checkpoints import Checkpoint, chosen_agent, is_audited, read_checkpoints
from coa_core.runtime.params import GradedParams, Sampled
from coa_core.runtime.run import Run
from coa_core.xmas.best_of_n import Scaling

Model = Literal["base", "teacher", "sft", "rl", "comas"]


class Evaluate(Sampled):
    models: tuple[Model, ...] = get_args(Model)
    """Those that are scored."""
    split: Literal["test", "dev"] = "test"
    """Use dev while you tune."""
    temperature: NonNegativeFloat = 0.0
    """Of the checkpoints. 0 is greedy."""
    max_tool_calls: PositiveInt | None = None
    """In place of `agent.max_tool_calls`."""
    scaling: Scaling | None = None
    """Adds pass@k, majority vote and best-of-N."""
    ways: TeamSetups | None = None
    """Adds the four tests of the CoMAS paper."""


class Params(GradedParams):
    student: ModelName
    """The model that is trained: a Hugging Face name or a folder."""
    teacher: TeacherParams
    agent: AgentSettings
    evaluate: Evaluate


async def run(params: Params, tracker: Run) -> dict[str, Any]:
    from coa_core.runtime.graded import open_graded

    settings, seed = params.evaluate, params.seed
    tasks = load_tasks(paths.split(settings.split))
    turns = settings.max_tool_calls or params.agent.max_tool_calls
    limits = params.agent.model_copy(update={"max_tool_calls": turns})

    results: dict[str, pl.DataFrame] = {}
    extras: dict[str, dict[str, Any]] = {name: {} for name in get_args(Model)}
    async with open_graded(params, settings.backend, tracker.saved) as (runtime, runner):
        agent_number, agents = chosen_agent()[0], read_checkpoints("comas")
        if "comas" in settings.models and not is_audited():
            agent_number, _ = await best_on_dev(runtime, runner, agents, params.agent, seed)
        checkpoints = _checkpoints(params, agents[agent_number])
        if "teacher" in settings.models:
            async with runtime.host.borrowing():
                teacher = await Teacher.open(params.teacher, runtime, seed)
                (results["teacher"],) = await runner.run("teacher", [EvalJob(teacher, tasks)])
        results |= await evaluate_checkpoints(
            runtime, runner, checkpoints, limits, tasks, settings.temperature, seed
        )
        for name, checkpoint in checkpoints.items():
            if (scaling := settings.scaling) and name in scaling.models:
                async with runtime.host.borrowing():
                    agent = await open_agent(runtime, checkpoint, limits)
                    judge = await runtime.chat(scaling.selector or params.teacher.model)
                    extras[name]["scaling"] = await scaling.measure(
                        name, agent, judge, runner, tasks, seed
                    )
            if (ways := settings.ways) and name in ways.models:
                async with runtime.host.borrowing():
                    agent = await open_agent(runtime, checkpoint, limits)
                    extras[name]["ways"] = await ways.measure(name, agent, runner, tasks, seed)

    results = {name: results[name] for name in get_args(Model) if name in results}
    named = [table.with_columns(model=pl.lit(name)) for name, table in results.items()]
    tracker.table("episodes", pl.concat(named) if named else pl.DataFrame({"model": []}))
    for name, table in results.items():
        tracker.trace(name, table)
    extras["comas"]["agent"] = agent_number
    for before, after in pairwise(checkpoints):
        extras[after]["over_previous"] = compare(results[after], results[before])
    split = {"split": settings.split}
    return {name: _scores(name, results) | split | extras[name] for name in results}


def _checkpoints(params: Params, agent: Checkpoint) -> dict[str, Checkpoint]:
    every = {"base": Checkpoint(params.student, distilled=False)}
    every |= {stage: read_checkpoints(stage)[0] for stage in ("sft", "rl")} | {"comas": agent}
    return {name: each for name, each in every.items() if name in params.evaluate.models}


def _scores(name: str, results: dict[str, pl.DataFrame]) -> dict[str, Any]:
    table = results[name]
    scores = summarise(table) | {
        "by_domain": {key: each["accuracy"] for key, each in accuracy_by(table, "domain").items()},
        "by_difficulty": accuracy_by(table, "domain", "difficulty"),
    }
    if name != "teacher" and "teacher" in results:
        theirs = summarise(results["teacher"])
        shares = {
            key.replace("_per_task", "_share"): scores[key] / value
            for key, value in theirs.items()
            if key.endswith("_per_task") and value
        }
        scores["over_teacher"] = compare(table, results["teacher"]) | shares
    return scores
