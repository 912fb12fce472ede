"""Finished attempts of a student or a baseline, kept by what defines them.

So `evaluate` runs only the models that have changed, and shares its work with `coa eval`. Attempts
are kept ungraded, as the teacher's runs are.
"""

from dataclasses import dataclass
from pathlib import Path

from coa_core.evaluation.attempts import Attempt, Solver
from coa_core.models.identity import identity_of
from coa_core.models.remote.endpoint import Endpoint
from coa_core.models.settings import BackendName
from coa_core.net.cache import Cache, digest
from coa_core.runtime import paths
from coa_core.runtime.identity import program_digest, tool_digests
from coa_core.runtime.params import RuntimeParams
from coa_core.system.progress import count_reused
from coa_core.system.settings import result_settings
from coa_core.types import Problem

# A solver's own code is part of its identity. Raise this number when a change elsewhere, as in a
# tool or in how prompts are rendered, makes earlier attempts wrong.
_VERSION = 1
_PACKAGE = Path(__file__).parents[1]


@dataclass(frozen=True)
class AttemptCache:
    params: RuntimeParams
    backend: BackendName

    def around(
        self, solver: Solver, model: str | Endpoint, program: str, settings: object
    ) -> Solver:
        """`program` is the module or package that holds the solver, and `settings` are its own."""
        shared = result_settings(self.params)
        tools = shared["tools"] | {"summariser": self._identified(self.params.tools.summariser)}
        code = [_VERSION, program_digest(_PACKAGE / program), *tool_digests(self.params.tools)]
        identity = [self.params.seed, self._identified(model), settings, tools, shared["sandbox"]]
        cache = Cache(paths.CACHE / "attempts" / digest([identity, code]).hex()[:20], Attempt)

        async def cached(problem: Problem) -> Attempt:
            made, setup = False, problem.setup and vars(problem.setup)

            async def make() -> Attempt:
                nonlocal made
                made = True
                return await solver(problem)

            attempt = await cache.get([problem.question, problem.kind, problem.domain, setup], make)
            if not made:
                count_reused()
            return attempt

        return cached

    def _identified(self, model: str | Endpoint | None) -> object:
        """With no path, so that attempts still count in a copy of the workspace."""
        if not isinstance(model, str):
            return model and result_settings(model)
        hardware, sampler = self.params.hardware, self.params.sampler
        return [identity_of(model), self.backend, hardware.dtype, sampler.context_tokens]
