"""The base model, the teacher and every checkpoint on the test split."""

from itertools import pairwise
from typing import Any

import polars as pl
from pydantic import NonNegativeFloat

from coa_core.data.stored_tasks import load_tasks
from coa_core.evaluation.attempts import Attempt, compare, summarise, tagged
from coa_core.programs.agent import Agent, AgentSettings
from coa_core.stages.shared import paths
from coa_core.stages.shared.checkpoints import Checkpoint, read_checkpoints
from coa_core.stages.shared.params import GradedParams, ModelName, Sampled
from coa_core.stages.shared.teacher import Teacher, TeacherParams
from coa_core.stages.shared.tracking import Run
from coa_core.types import Problem, derive_seed


class Evaluate(Sampled):
    temperature: NonNegativeFloat = 0.0


class Params(GradedParams):
    student: ModelName
    teacher: TeacherParams
    agent: AgentSettings
    evaluate: Evaluate


async def run(params: Params, tracker: Run) -> dict[str, Any]:
    from coa_core.stages.shared.graded import open_graded

    test, backend = load_tasks(paths.split("test")), params.evaluate.backend
    async with open_graded(params, backend) as (runtime, examiner):
        teacher = await Teacher.open(params.teacher, runtime, params.seed)
        results = {"teacher": await examiner.examine("teacher", teacher, test)}

    chosen = {"base": Checkpoint(params.student, distilled=False)}
    chosen |= {stage: read_checkpoints(stage)[0] for stage in ("sft", "rl")}
    agents = read_checkpoints("comas")
    on_dev = [0.0]
    if len(agents) > 1:
        tables = await _examine(params, {f"agent{n}": a for n, a in enumerate(agents)}, "dev")
        on_dev = [summarise(table)["accuracy"] for table in tables.values()]
    best = on_dev.index(max(on_dev))
    chosen["comas"] = agents[best]
    results |= await _examine(params, chosen, "test")

    order = ("base", "teacher", "sft", "rl", "comas")
    tracker.table("episodes", pl.concat(results[n].with_columns(model=pl.lit(n)) for n in order))
    metrics: dict[str, dict[str, Any]] = {name: summarise(results[name]) for name in order}
    for name, table in results.items():
        domains = table.group_by("domain", maintain_order=True)
        metrics[name]["by_domain"] = {key[0]: summarise(rows)["accuracy"] for key, rows in domains}
    for before, after in pairwise(chosen):
        metrics[after]["over_previous"] = compare(results[after], results[before])
    metrics["comas"]["agent"] = best
    return metrics


async def _examine(
    params: Params, checkpoints: dict[str, Checkpoint], split: str
) -> dict[str, pl.DataFrame]:
    """Weights that a stage handed on unchanged are run once."""
    from coa_core.stages.shared.graded import open_graded

    tasks = load_tasks(paths.split(split))
    tables: dict[tuple[str, bool], pl.DataFrame] = {}
    keys = {name: (c.digest or c.source, c.distilled) for name, c in checkpoints.items()}
    async with open_graded(params, params.evaluate.backend) as (runtime, examiner):
        for name, checkpoint in checkpoints.items():
            if keys[name] in tables:
                continue
            policy = await runtime.host.open(checkpoint.source)
            agent = Agent(policy, runtime.tools, params.agent, checkpoint.distilled)

            async def solve(problem: Problem, agent: Agent = agent) -> Attempt:
                seed = derive_seed(params.seed, "evaluate", problem.id)
                done = await agent.run(problem.question, params.evaluate.temperature, seed)
                return Attempt(
                    tagged(done.answer), done.truncated, done.episode.usage, done.transcript
                )

            tables[keys[name]] = await examiner.examine(f"{name} on {split}", solve, tasks)
    return {name: tables[key] for name, key in keys.items()}
