"""The teacher as `generate` and `evaluate` both run it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self, get_args

from coa_core.distill.teacher.run import TeacherRun
from coa_core.distill.teacher.settings import Role, TeacherSettings
from coa_core.evaluation.attempts import Attempt, tagged
from coa_core.models.reference import ChatModel
from coa_core.rollouts.prompting import Continuing
from coa_core.rollouts.toolbox import Toolbox
from coa_core.types import Chat, Problem, derive_seed

if TYPE_CHECKING:
    from coa_core.runtime.resources import Runtime


class TeacherParams(TeacherSettings):
    model: ChatModel
    """Plays every role that `roles` leaves out."""
    roles: dict[Role, ChatModel] = {}
    """Models for planner, searcher, coder, reader, reflector or verifier."""


@dataclass(frozen=True)
class Teacher:
    models: Mapping[Role, Chat]
    tools: Toolbox
    settings: TeacherSettings
    seed: int

    @classmethod
    async def open(cls, params: TeacherParams, runtime: "Runtime", seed: int) -> Self:
        models: dict[Role, Chat] = {}
        for role in get_args(Role):
            model = params.roles.get(role, params.model)
            if isinstance(model, str) and params.style == "completion":
                models[role] = Continuing(await runtime.host.open(model))
            else:
                models[role] = await runtime.chat(model)
        return cls(models, runtime.tools, params, seed)

    async def __call__(self, problem: Problem, attempt: int = 0) -> Attempt:
        seed = derive_seed(self.seed, "teacher", problem.id, attempt)
        run = TeacherRun(problem, self.models, self.tools, self.settings, seed, attempt > 0)
        await run.solve()
        transcript = "".join(map(str, run.blocks))
        return Attempt(tagged(run.answer), run.truncated, run.session.usage, transcript, run.blocks)
