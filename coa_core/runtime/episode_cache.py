"""Finished episodes of every model, kept under the part of the fingerprint that defines them.

They are kept ungraded, so a corrected gold answer or another judge repeats none.
"""

from collections.abc import Awaitable, Callable, Sequence
from functools import cached_property
from typing import Any

from coa_core.models.folders import identity_of
from coa_core.models.remote.endpoint import Endpoint
from coa_core.models.settings import BackendName
from coa_core.net.cache import Cache
from coa_core.rollouts.attempt import Attempt
from coa_core.runtime import paths
from coa_core.runtime.fingerprint import UserFiles, code_digests
from coa_core.runtime.params import RuntimeParams
from coa_core.system.digests import digest
from coa_core.system.progress import count_reused
from coa_core.system.settings import result_settings
from coa_core.tools.search import index_digest
from coa_core.types import Problem, Reply

Model = str | Endpoint
_RUNS_EVERY_EPISODE = ("coa_core.models", "coa_core.tools")


class EpisodeCache:
    def __init__(self, params: RuntimeParams, backend: BackendName) -> None:
        self._params, self._backend = params, backend
        self._files = UserFiles(params.tools, models=False)

    def key(
        self, program: str, models: Sequence[Model], settings: object, tools: bool = True
    ) -> str:
        """`program` names the module that runs the `models`, and `settings` are its own.

        A local model counts by its content, so the key holds in a copy of the workspace.
        """
        parts = [code_digests(program, *_RUNS_EVERY_EPISODE), self._params.seed, settings]
        parts += map(self._identity, models)
        return digest([*parts, self._tools if tools else None]).hex()[:20]

    def around(
        self,
        solver: Callable[..., Awaitable[Attempt]],
        key: str,
        models: Sequence[Model],
        by_domain: bool = False,
    ) -> Callable[..., Awaitable[Attempt]]:
        """The solver, called with a problem and perhaps an `attempt` only if that is not kept."""
        remote = any(isinstance(model, Endpoint) for model in models)

        def keeps(made: Attempt) -> bool:
            """A server may get a longer context or a better model, and its replies are cached."""
            return not (remote and (made.truncated or made.fallbacks)) and self._files.untouched

        cache = Cache(paths.episodes(key), Attempt, keeps=keeps)

        async def cached(problem: Problem, attempt: int = 0) -> Attempt:
            is_new, setup = False, problem.setup and vars(problem.setup)

            async def make() -> Attempt:
                nonlocal is_new
                is_new = True
                return await (solver(problem, attempt) if attempt else solver(problem))

            asked = [problem.question, problem.kind, attempt, setup, *[problem.domain] * by_domain]
            found = await cache.get(asked, make)
            if not is_new:
                count_reused()
            return found

        return cached

    def replies(self, key: str) -> Cache[Reply]:
        """The store for a local model's single replies, of which a team's episodes are made."""
        return Cache(paths.episodes(key), Reply, keeps=lambda _: self._files.untouched)

    @cached_property
    def _tools(self) -> list[object]:
        own, settings = self._params.tools, result_settings(self._params.tools)
        settings["summariser"] = own.summariser and self._identity(own.summariser)
        if own.user:
            settings["user"]["model"] = self._identity(own.user.model)
        sandbox = result_settings(self._params.sandbox)
        return [settings, sandbox, self._files.digests(), index_digest(self._params.index)]

    def _identity(self, model: Model) -> Any:
        if isinstance(model, Endpoint):
            return result_settings(model)
        hardware, sampler = self._params.hardware, self._params.sampler
        return [identity_of(model), self._backend, hardware.dtype, sampler.context_tokens]
