"""The teacher solves the sft tasks, and each run becomes one chain-of-agents trajectory."""

from typing import Any

import polars as pl

from coa_core.data.stored_tasks import load_tasks
from coa_core.evaluation.attempts import summarise
from coa_core.stages.shared import paths
from coa_core.stages.shared.params import GradedParams, Sampled
from coa_core.stages.shared.teacher import Teacher, TeacherParams
from coa_core.stages.shared.tracking import Run

_BLOCKS = pl.List(pl.Struct({"tag": pl.String, "text": pl.String}))


class Params(GradedParams):
    teacher: TeacherParams
    generate: Sampled


async def run(params: Params, tracker: Run) -> dict[str, Any]:
    from coa_core.stages.shared.graded import open_graded

    tasks = load_tasks(paths.split("sft"))
    async with open_graded(params, params.generate.backend) as (runtime, examiner):
        teacher = await Teacher.open(params.teacher, runtime, params.seed)
        results = await examiner.examine("teacher", teacher, tasks)
    blocks = [[block._asdict() for block in teacher.blocks[task.id]] for task in tasks]
    trajectories = results.drop("transcript").with_columns(
        blocks=pl.Series(blocks, dtype=_BLOCKS),
        tools=pl.lit(runtime.tools.tags, dtype=pl.List(pl.String)),
    )
    tracker.table("trajectories", trajectories)
    return summarise(results)
