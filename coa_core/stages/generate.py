"""The teacher solves the sft tasks, and each run becomes one chain-of-agents trajectory."""

import logging
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl
from pydantic import PositiveInt

from coa_core.data.stored_tasks import StoredTasks
from coa_core.data.tables import TableWriter, read_parts, read_table
from coa_core.data.trajectories import SCHEMA, tool_tags
from coa_core.distill.teacher.solver import Teacher, TeacherParams
from coa_core.evaluation.attempts import EvalJob, EvalRunner
from coa_core.evaluation.summary import COST, summarise
from coa_core.runtime import paths
from coa_core.runtime.params import GradedParams, Sampled
from coa_core.runtime.run import Run

log = logging.getLogger(__name__)


class Generate(Sampled):
    enabled: bool = True
    """`false` leaves only imported trajectories."""
    attempts: PositiveInt = 1
    """The most runs of the teacher on a task."""
    until_right: bool = True
    """Makes no further attempt at a task that is solved."""


class Params(GradedParams):
    teacher: TeacherParams
    generate: Generate


async def run(params: Params, tracker: Run) -> dict[str, Any]:
    from coa_core.runtime.graded import open_graded

    settings, path = params.generate, paths.table("generate", "trajectories")
    async with open_graded(params, settings.backend, tracker.saved) as (runtime, runner):
        tools = pl.lit(runtime.tools.tags, dtype=pl.List(pl.String))
        with TableWriter(path, SCHEMA) as table:
            if settings.enabled:
                teacher = await Teacher.open(params.teacher, runtime, params.seed)
                async for part in _attempts(teacher, runner, settings):
                    if not table.rows:
                        tracker.trace("teacher", part)
                    table.add(part.with_columns(tools=tools))
            made = table.rows
            for part in _imported(tools):
                table.add(part)
    tracker.attach(path)
    runs = read_table(path, "id", "attempt", "outcome", *COST).head(made)
    return summarise(runs.filter(attempt=0)) | {
        "runs": made,
        "solved": runs.filter(outcome="right")["id"].n_unique(),
        "imported": table.rows - made,
    }


async def _attempts(
    teacher: Teacher, runner: EvalRunner, settings: Generate
) -> AsyncIterator[pl.DataFrame]:
    """An ungraded task is not tried again: later attempts would have an ever larger share."""
    tasks, settled = StoredTasks(paths.split("sft")), set[str]()
    for attempt in range(settings.attempts):
        if settings.until_right:
            tasks = replace(tasks, left_out=frozenset(settled))
        job = EvalJob(partial(teacher, attempt=attempt), tasks)
        async for part in runner.parts(f"teacher, attempt {attempt + 1}", [job]):
            settled.update(part.filter(pl.col("outcome").is_in(["right", "ungraded"]))["id"])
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
