"""The teacher solves the sft tasks, and each run becomes one chain-of-agents trajectory."""

from typing import Any

import polars as pl

from coa_core.data.stored_tasks import StoredTasks
from coa_core.data.tables import TableWriter, read_table
from coa_core.evaluation.attempts import Paper, summarise
from coa_core.stages.shared import paths
from coa_core.stages.shared.params import GradedParams, Sampled
from coa_core.stages.shared.teacher import Teacher, TeacherParams
from coa_core.stages.shared.tracking import Run


class Params(GradedParams):
    teacher: TeacherParams
    generate: Sampled


async def run(params: Params, tracker: Run) -> dict[str, Any]:
    from coa_core.stages.shared.graded import open_graded

    tasks, path = StoredTasks(paths.split("sft")), paths.table("generate", "trajectories")
    async with open_graded(params, params.generate.backend, tracker.saved) as (runtime, examiner):
        teacher = await Teacher.open(params.teacher, runtime, params.seed)
        tools = pl.lit(runtime.tools.tags, dtype=pl.List(pl.String))
        with TableWriter(path) as table:
            async for part in examiner.parts("teacher", [Paper(teacher, tasks)]):
                if not table.rows:
                    tracker.trace("teacher", part)
                table.add(part.drop("transcript").with_columns(tools=tools))
    tracker.attach(path)
    return summarise(read_table(path, "outcome", "prompt_tokens", "generated_tokens"))
