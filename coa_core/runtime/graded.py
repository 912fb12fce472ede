"""A runtime that can grade. CoMAS, which must not, never imports this."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from coa_core.evaluation.attempts import EvalRunner
from coa_core.evaluation.journal import Journal
from coa_core.graders.grading import Graders
from coa_core.models.settings import BackendName
from coa_core.runtime.params import GradedParams
from coa_core.runtime.resources import Runtime, open_runtime


@asynccontextmanager
async def open_graded(
    params: GradedParams, backend: BackendName, saved: Path
) -> AsyncIterator[tuple[Runtime, EvalRunner]]:
    async with open_runtime(params, backend) as runtime:
        judge = await runtime.chat(params.judge) if params.judge else None
        with Graders(runtime.sandbox, judge) as grader:
            at_once = 2 * params.sampler.max_batch  # some are always waiting for a tool
            journal = Journal(saved, params.sampler.rows_per_checkpoint, runtime.host.forget)
            yield runtime, EvalRunner(grader, params.max_outage_share, at_once, journal)
