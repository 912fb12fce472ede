"""The teacher solves the sft tasks, and each run becomes one chain-of-agents trajectory."""

from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Self

import polars as pl
from pydantic import PositiveInt, model_validator

from coa_core.data.tables import StoredTasks, TableWriter
from coa_core.data.trajectories import MODEL_LABELLED, SCHEMA, UNCONFIRMED
from coa_core.distill.imported import imported_runs
from coa_core.distill.labelling import Labeller, Labelling
from coa_core.distill.teacher.solver import TeacherParams
from coa_core.evaluation.journal import finished_rows
from coa_core.evaluation.runner import EvalJob, EvalRunner
from coa_core.evaluation.scoring import LOST
from coa_core.evaluation.summary import COST, double_check_auroc, last_scores, summarise
from coa_core.rollouts.attempt import Attempt
from coa_core.rollouts.settings import Instructions
from coa_core.rollouts.toolbox import stored_specs
from coa_core.runtime import paths
from coa_core.runtime.params import GradedParams, Sampled
from coa_core.runtime.run import StageRun
from coa_core.types import Grade, Task


class Generate(Sampled):
    enabled: bool = True
    """With `false` the teacher does not run, which leaves only imported trajectories."""
    attempts: PositiveInt = 1
    """The most runs of the teacher on one task."""
    until_right: bool = True
    """Whether a task that is solved gets no further attempt."""
    unlabelled: Labelling = Labelling()


class Params(GradedParams):
    teacher: TeacherParams | None = None
    agent: Instructions
    generate: Generate

    def idle_keys(self) -> set[str]:
        return set() if self.generate.enabled else {"teacher", "judge"}

    @model_validator(mode="after")
    def _has_its_teacher(self) -> Self:
        if self.generate.enabled and not self.teacher:
            raise ValueError("teacher.model: name a model, or set generate.enabled to false")
        return self


async def run(params: Params, tracker: StageRun) -> dict[str, Any]:
    from coa_core.distill.teacher_runs import cached_teacher
    from coa_core.runtime.eval_runner import open_graded

    settings, path = params.generate, paths.table("generate", "trajectories")
    measured, unreadable = [_measured(SCHEMA.to_frame())], Counter[str]()
    unlabelled = Counter[str]()
    async with open_graded(params, settings.backend, tracker.saved) as (runtime, runner):
        specs, system = runtime.tools.specs, params.agent.system
        tools = pl.lit(runtime.tools.tags, dtype=pl.List(pl.String))
        told = {"tools": tools, "specs": pl.lit(stored_specs(specs)), "system": pl.lit("")}
        told["conversation"] = pl.lit(None)
        with TableWriter(path, SCHEMA) as table:
            if settings.enabled and params.teacher:
                teacher = cached_teacher(params.teacher, runtime, system)
                # Runs from the cache change the batches anyway, so no part waits for its slowest.
                runner = replace(runner, journal=replace(runner.journal, batched=lambda: False))
                labelled, bare = StoredTasks(paths.split("sft")).by_label()
                async for part in _attempts(teacher, runner, settings, labelled):
                    if not table.rows:
                        tracker.trace("teacher", part)
                    table.add(part.with_columns(**told))
                    measured.append(_measured(part).cast(measured[0].schema))
                    unreadable.update(part["fallbacks"].explode().drop_nulls())
                if len(bare):
                    own = settings.unlabelled
                    judge = await runtime.chat(own.judge) if own.judge else None
                    keys = runtime.agreement(runner.grader)
                    labeller = Labeller(teacher, own, judge, system, keys)
                    async for part in _unlabelled(labeller, runner, bare):
                        table.add(part.with_columns(**told))
                        unlabelled.update(part["outcome"])
            for part in imported_runs(specs, system):
                table.add(part)
    tracker.attach(path)
    runs = pl.concat(measured)
    return summarise(runs.filter(attempt=0)) | {
        "runs": len(runs),
        "solved": runs.filter(outcome="right")["id"].n_unique(),
        "imported": table.rows - len(runs) - unlabelled.total(),
        "unlabelled": dict(sorted(unlabelled.items())),
        "double_check_auroc": double_check_auroc(runs.filter(attempt=0)),
        "unreadable": dict(sorted(unreadable.items())),
    }


def _measured(runs: pl.DataFrame) -> pl.DataFrame:
    """What the metrics need. A slice of a run's blocks would keep all of their text in memory."""
    return runs.select("id", "attempt", "outcome", *COST, last_scores(runs))


def finished_runs() -> Iterator[pl.DataFrame]:
    """What the stage has finished so far, while it runs or after it was stopped."""
    return finished_rows(paths.RESUME / "generate")


async def _attempts(
    teacher: Callable[..., Awaitable[Attempt]],
    runner: EvalRunner,
    settings: Generate,
    tasks: StoredTasks,
) -> AsyncIterator[pl.DataFrame]:
    """A lost task gets no later attempt: those that always fail would have an ever larger share."""
    settled = set(tasks.left_out)
    for attempt in range(settings.attempts):
        tasks = replace(tasks, left_out=frozenset(settled))
        job = EvalJob(partial(teacher, attempt=attempt), tasks)
        async for part in runner.parts(f"teacher, attempt {attempt + 1}", [job]):
            if settings.until_right and attempt + 1 < settings.attempts:
                settled.update(part.filter(pl.col("outcome").is_in(["right", *LOST]))["id"])
            yield part.with_columns(attempt=attempt)


async def _unlabelled(
    labeller: Labeller, runner: EvalRunner, tasks: StoredTasks
) -> AsyncIterator[pl.DataFrame]:
    async def accept(task: Task, response: str) -> Grade:
        return Grade(True)

    names = {"right": MODEL_LABELLED, "malformed": UNCONFIRMED, "truncated": UNCONFIRMED}
    async for part in runner.parts("teacher, unlabelled", [EvalJob(labeller, tasks, accept)]):
        yield part.with_columns(pl.col("outcome").replace(names), attempt=0)
