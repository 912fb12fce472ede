"""The teacher solves the sft tasks, and each run becomes one chain-of-agents trajectory."""

import logging
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl
from pydantic import PositiveInt

from coa_core.data.stored_tasks import StoredTasks
from coa_core.data.tables import TableWriter, read_parts
from coa_core.data.trajectories import SCHEMA, tool_tags
from coa_core.distill.teacher.solver import TeacherParams
from coa_core.evaluation.attempts import Attempt, EvalJob, EvalRunner
from coa_core.evaluation.double_check import double_check_auroc, last_scores
from coa_core.evaluation.journal import finished_rows
from coa_core.evaluation.summary import COST, LOST, summarise
from coa_core.runtime import paths
from coa_core.runtime.params import GradedParams, Sampled
from coa_core.runtime.run import Run

log = logging.getLogger(__name__)


class Generate(Sampled):
    enabled: bool = True
    """With `false` the teacher does not run, which leaves only imported trajectories."""
    attempts: PositiveInt = 1
    """The most runs of the teacher on one task."""
    until_right: bool = True
    """Whether a task that is solved gets no further attempt."""


class Params(GradedParams):
    teacher: TeacherParams
    generate: Generate


async def run(params: Params, tracker: Run) -> dict[str, Any]:
    from coa_core.distill.teacher_cache import CachedTeacher
    from coa_core.runtime.graded import open_graded

    settings, path = params.generate, paths.table("generate", "trajectories")
    measured, unreadable = [_measured(SCHEMA.to_frame())], Counter[str]()
    async with open_graded(params, settings.backend, tracker.saved) as (runtime, runner):
        tools = pl.lit(runtime.tools.tags, dtype=pl.List(pl.String))
        with TableWriter(path, SCHEMA) as table:
            if settings.enabled:
                teacher = await CachedTeacher.open(
                    params.teacher, params, settings.backend, runtime
                )
                # Runs from the cache change the batches anyway, so no part waits for its slowest.
                journal = replace(runner.journal, batched=lambda: False)
                async for part in _attempts(teacher, replace(runner, journal=journal), settings):
                    if not table.rows:
                        tracker.trace("teacher", part)
                    table.add(part.with_columns(tools=tools))
                    measured.append(_measured(part).cast(measured[0].schema))
                    unreadable.update(part["fallbacks"].explode().drop_nulls())
            for part in _imported(tools):
                table.add(part)
    tracker.attach(path)
    runs = pl.concat(measured)
    return summarise(runs.filter(attempt=0)) | {
        "runs": len(runs),
        "solved": runs.filter(outcome="right")["id"].n_unique(),
        "imported": table.rows - len(runs),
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
    teacher: Callable[..., Awaitable[Attempt]], runner: EvalRunner, settings: Generate
) -> AsyncIterator[pl.DataFrame]:
    """A lost task gets no later attempt: those that always fail would have an ever larger share."""
    tasks, settled = StoredTasks(paths.split("sft")), set[str]()
    for attempt in range(settings.attempts):
        tasks = replace(tasks, left_out=frozenset(settled))
        job = EvalJob(partial(teacher, attempt=attempt), tasks)
        async for part in runner.parts(f"teacher, attempt {attempt + 1}", [job]):
            if settings.until_right and attempt + 1 < settings.attempts:
                settled.update(part.filter(pl.col("outcome").is_in(["right", *LOST]))["id"])
            yield part.with_columns(attempt=attempt)


def _imported(tools: pl.Expr) -> Iterator[pl.DataFrame]:
    """Each is prompted with this workspace's tools, and any other that it calls."""
    lacking: set[str] = set()
    for part in read_parts(paths.table("prepare", "imported")):
        others = tool_tags().list.set_difference(tools)
        lacking.update(*part.select(others).to_series().to_list())
        yield part.with_columns(tools=pl.concat_list(tools, others))
    if lacking:
        log.warning(
            "Imported trajectories call %s, which the student will not have. Map their names with "
            "the source's `tools`, or add them in tools.custom.",
            ", ".join(sorted(lacking)),
        )
