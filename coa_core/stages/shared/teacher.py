"""The teacher as `generate` and `evaluate` both run it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self, get_args

from coa_core.evaluation.attempts import Attempt, tagged
from coa_core.programs.prompting import Continuing
from coa_core.programs.teacher import Role, TeacherRun, TeacherSettings
from coa_core.rollouts.toolbox import Toolbox
from coa_core.stages.shared.params import ChatModel
from coa_core.types import Chat, Problem, derive_seed

if TYPE_CHECKING:
    from coa_core.stages.shared.runtime import Runtime


class TeacherParams(TeacherSettings):
    model: ChatModel
    roles: dict[Role, ChatModel] = {}  # noqa: RUF012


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

    async def __call__(self, problem: Problem) -> Attempt:
        seed = derive_seed(self.seed, "teacher", problem.id)
        run = TeacherRun(problem, self.models, self.tools, self.settings, seed)
        await run.solve()
        transcript = "".join(map(str, run.blocks))
        return Attempt(tagged(run.answer), False, run.session.usage, transcript, run.blocks)
