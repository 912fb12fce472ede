"""A runtime that can grade. CoMAS, which must not, never imports this."""

from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import is_dataclass
from pathlib import Path

from coa_core.evaluation.journal import Journal
from coa_core.evaluation.runner import EvalRunner
from coa_core.graders.by_kind import Graders
from coa_core.models.remote.endpoint import Endpoint
from coa_core.models.settings import BackendName
from coa_core.runtime.params import GradedParams
from coa_core.runtime.resources import Runtime, open_runtime
from coa_core.system.settings import Settings


@asynccontextmanager
async def open_graded(
    params: GradedParams, backend: BackendName, saved: Path, loads_later: bool = False
) -> AsyncIterator[tuple[Runtime, EvalRunner]]:
    """`loads_later` says that local models will be opened while tasks are under way."""
    sampler = params.sampler

    def batched() -> bool:
        local = loads_later or bool(runtime.host.loaded)
        return local and backend == "torch" and sampler.deterministic

    async with open_runtime(params, backend) as runtime:
        judge = await runtime.chat(params.judge) if params.judge else None
        with Graders(runtime.sandbox, judge, runtime.databases) as grader:
            remote = sum(endpoint.concurrency for endpoint in set(_endpoints(params)))
            at_once = 2 * max(sampler.max_batch, remote)  # some are always waiting for a tool
            journal = Journal(saved, sampler.rows_per_checkpoint, runtime.host.forget, batched)
            yield runtime, EvalRunner(grader, params.max_outage_share, at_once, journal)


def _endpoints(value: object) -> Iterator[Endpoint]:
    """`vars` also has the cached properties, and so the members of an X-MAS model list."""
    if isinstance(value, Endpoint):
        yield value
    elif isinstance(value, Settings) or is_dataclass(value):
        yield from _endpoints(vars(value))
    elif isinstance(value, Mapping | list | tuple):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _endpoints(each)
