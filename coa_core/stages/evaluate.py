"""The base model, the teacher and every checkpoint on the test split."""

from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import NonNegativeFloat

from coa_core.data.stored_tasks import load_tasks
from coa_core.evaluation.attempts import Attempt, Paper, compare, summarise, tagged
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
    async with open_graded(params, backend, tracker.saved) as (runtime, examiner):
        teacher = await Teacher.open(params.teacher, runtime, params.seed)
        results = {"teacher": (await examiner.examine("teacher", [Paper(teacher, test)]))[0]}

    chosen = {"base": Checkpoint(params.student, distilled=False)}
    chosen |= {stage: read_checkpoints(stage)[0] for stage in ("sft", "rl")}
    agents = read_checkpoints("comas")
    on_dev = [0.0]
    if len(agents) > 1:
        tables = await _examine(
            params, {f"agent{n}": a for n, a in enumerate(agents)}, "dev", tracker.saved
        )
        on_dev = [summarise(table)["accuracy"] for table in tables.values()]
    best = on_dev.index(max(on_dev))
    chosen["comas"] = agents[best]
    results |= await _examine(params, chosen, "test", tracker.saved)

    order = ("base", "teacher", "sft", "rl", "comas")
    tracker.table("episodes", pl.concat(results[n].with_columns(model=pl.lit(n)) for n in order))
    metrics: dict[str, dict[str, Any]] = {name: summarise(results[name]) for name in order}
    for name, table in results.items():
        tracker.trace(name, table)
        domains = table.group_by("domain", maintain_order=True)
        metrics[name]["by_domain"] = {key[0]: summarise(rows)["accuracy"] for key, rows in domains}
    for before, after in pairwise(chosen):
        metrics[after]["over_previous"] = compare(results[after], results[before])
    metrics["comas"]["agent"] = best
    return metrics


async def _examine(
    params: Params, checkpoints: dict[str, Checkpoint], split: str, saved: Path
) -> dict[str, pl.DataFrame]:
    """Adapters on one base run in one batch. Weights that were handed on unchanged run once."""
    from coa_core.models.loading import base_of
    from coa_core.stages.shared.graded import open_graded

    async def solve(agent: Agent, problem: Problem) -> Attempt:
        seed = derive_seed(params.seed, "evaluate", problem.id)
        done = await agent.run(problem.question, params.evaluate.temperature, seed)
        return Attempt(tagged(done.answer), done.truncated, done.episode.usage, done.transcript)

    tasks, tables = load_tasks(paths.split(split)), dict[Checkpoint, pl.DataFrame]()
    weights = {name: replace(checkpoint, note="") for name, checkpoint in checkpoints.items()}
    for base in dict.fromkeys(base_of(each.source) for each in weights.values()):
        group = [each for each in dict.fromkeys(weights.values()) if base_of(each.source) == base]
        async with open_graded(params, params.evaluate.backend, saved) as (runtime, examiner):
            papers = []
            for each in group:
                policy = await runtime.host.open(each.source)
                agent = Agent(policy, runtime.tools, params.agent, each.distilled)
                papers.append(Paper(partial(solve, agent), tasks))
            label = ", ".join(name for name, each in weights.items() if each in group)
            found = await examiner.examine(f"{label} on {split}", papers)
        tables |= zip(group, found, strict=True)
    return {name: tables[each] for name, each in weights.items()}
