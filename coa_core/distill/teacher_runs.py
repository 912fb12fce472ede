"""The teacher behind the cache of episodes, so that no run is paid for twice."""

import asyncio
import shutil
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from coa_core.distill.teacher.solver import Teacher, TeacherParams
from coa_core.models.folders import identity_in_0_3
from coa_core.rollouts.attempt import Attempt
from coa_core.runtime import paths
from coa_core.runtime.resources import Runtime
from coa_core.runtime.user_code import modules_of
from coa_core.system.digests import digest, digest_of
from coa_core.system.settings import result_settings
from coa_core.tools.search import index_digest
from coa_core.types import Problem

_CODE_OF_0_3 = "7bfe8f2b5580f5d539e1432f4e3401e88c69ce504404dd7235fa76ed31a81f0b"


def cached_teacher(
    settings: TeacherParams, runtime: Runtime, system: str = ""
) -> Callable[..., Awaitable[Attempt]]:
    """Its models are loaded only if a run is missing."""

    @cache
    def opened() -> asyncio.Task[Teacher]:
        return asyncio.create_task(Teacher.open(settings, runtime, runtime.params.seed, system))

    async def teacher(problem: Problem, attempt: int = 0) -> Attempt:
        return await (await opened())(problem, attempt)

    roles = sorted(settings.roles)
    models = [settings.model, *(settings.roles[role] for role in roles)]
    own = result_settings(settings) | {"model": None, "roles": roles, "system": system}
    key = runtime.episodes.key(Teacher.__module__, models, own)
    _migrate(settings, runtime, system, paths.episodes(key))
    return runtime.episodes.around(teacher, key, models)


def _migrate(settings: TeacherParams, runtime: Runtime, system: str, folder: Path) -> None:
    """Moves the runs that version 0.3.0 kept for this very teacher. Only their folder's name
    differs, which was a digest of these parts."""
    earlier, params = paths.cache() / "teacher_runs", runtime.params
    if folder.exists() or params.tools.sql or not any(earlier.glob("*")):
        return
    teacher, tools = result_settings(settings), result_settings(params.tools)
    models = [teacher["model"], *teacher["roles"].values(), tools["summariser"]]
    teacher["model"], tools["summariser"] = map(identity_in_0_3, (models[0], models[-1]))
    teacher["roles"] = {role: identity_in_0_3(each) for role, each in teacher["roles"].items()}
    del tools["sql"]
    plugins = filter(None, [*params.tools.custom.values(), params.tools.environment])
    names = [each.path.partition(":")[0] for each in plugins]
    files = [modules_of(name, [Path.cwd()]).get(name, Path("-")) for name in names]
    files += [paths.TOOL_FILES] * any(paths.TOOL_FILES.glob("[!.]*"))
    code = [1, _CODE_OF_0_3, index_digest(params.index), *map(digest_of, files)]
    sampling = [runtime.backend, params.hardware.dtype, params.sampler.context_tokens]
    local = any(isinstance(model, str) for model in models)
    parts = [params.seed, teacher, tools, result_settings(params.sandbox), sampling * local, code]
    folder.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileNotFoundError):
        shutil.move(earlier / digest([*parts, system]).hex()[:20], folder)
