"""Finished runs of the teacher, kept by what defines them, so that none is paid for twice."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

from coa_core.distill.teacher.solver import Teacher, TeacherParams
from coa_core.evaluation.attempts import Attempt
from coa_core.models.identity import identity_of
from coa_core.models.settings import BackendName
from coa_core.net.cache import Cache, digest
from coa_core.runtime import paths
from coa_core.runtime.identity import program_digest, tool_digests
from coa_core.runtime.params import RuntimeParams
from coa_core.runtime.resources import Runtime
from coa_core.system.progress import count_reused
from coa_core.system.settings import result_settings
from coa_core.types import Problem

# The teacher's own code is part of its identity. Raise this number when a change elsewhere, as in
# a tool or in how prompts are rendered, makes earlier runs wrong.
_VERSION = 1
_PROGRAM = Path(__file__).with_name("teacher")


@dataclass(frozen=True)
class CachedTeacher:
    """Runs are kept ungraded, so a corrected gold answer or another judge repeats none of them."""

    teacher: Callable[[Problem, int], Awaitable[Attempt]]
    cache: Cache[Attempt]

    @classmethod
    async def open(
        cls,
        settings: TeacherParams,
        params: RuntimeParams,
        backend: BackendName,
        runtime: Runtime,
        system: str = "",
    ) -> Self:
        @cache
        def opened() -> asyncio.Task[Teacher]:
            """Its models are loaded only if a run is missing."""
            return asyncio.create_task(Teacher.open(settings, runtime, params.seed, system))

        async def teacher(problem: Problem, attempt: int) -> Attempt:
            return await (await opened())(problem, attempt)

        name = digest([*_identity(settings, params, backend), system]).hex()[:20]
        local = any(isinstance(model, str) for model in (settings.model, *settings.roles.values()))

        def keeps(run: Attempt) -> bool:
            """A server's context may be made longer, and the replies that it gave are cached."""
            return local or not (run.truncated or run.fallbacks)

        return cls(teacher, Cache(paths.CACHE / "teacher_runs" / name, Attempt, keeps=keeps))

    async def __call__(self, problem: Problem, attempt: int = 0) -> Attempt:
        made, setup = False, problem.setup and vars(problem.setup)

        async def make() -> Attempt:
            nonlocal made
            made = True
            return await self.teacher(problem, attempt)

        # The teacher reads nothing else of a problem: its id and its domain are labels.
        run = await self.cache.get([problem.question, problem.kind, attempt, setup], make)
        if not made:
            count_reused()
        return run


def _identity(settings: TeacherParams, params: RuntimeParams, backend: BackendName) -> list[object]:
    """It holds no path, so the runs still count in a copy of the workspace on another machine."""
    local: dict[str, str] = {}

    def identified(model: Any) -> Any:
        if isinstance(model, str) and model not in local:
            local[model] = identity_of(model)
        return local[model] if isinstance(model, str) else model

    teacher, shared = result_settings(settings), result_settings(params)
    teacher["model"] = identified(teacher["model"])
    teacher["roles"] = {role: identified(model) for role, model in teacher["roles"].items()}
    tools = shared["tools"] | {"summariser": identified(shared["tools"]["summariser"])}
    sampling = [backend, params.hardware.dtype, params.sampler.context_tokens] if local else []
    code = [_VERSION, program_digest(_PROGRAM), *tool_digests(params.tools)]
    return [params.seed, teacher, tools, shared["sandbox"], sampling, code]
