"""The teacher as `generate` and `evaluate` both run it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self, get_args

from coa_core.distill.teacher.chat_run import ChatTeacher
from coa_core.distill.teacher.completion_run import CompletionTeacher
from coa_core.distill.teacher.run import Run
from coa_core.distill.teacher.settings import Role, TeacherSettings
from coa_core.evaluation.attempts import Attempt, tagged
from coa_core.models.reference import ChatModel
from coa_core.rollouts.prompting import Continuing
from coa_core.rollouts.tags import Block
from coa_core.rollouts.toolbox import Toolbox
from coa_core.types import Chat, Problem, derive_seed

if TYPE_CHECKING:
    from coa_core.runtime.resources import Runtime


class TeacherParams(TeacherSettings):
    model: ChatModel
    """The model that plays every role which `roles` leaves out."""
    roles: dict[Role, ChatModel] = {}
    """Other models for single roles, such as `coder` or `verifier`."""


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

    async def __call__(
        self, problem: Problem, attempt: int = 0, on_block: Callable[[Block], None] | None = None
    ) -> Attempt:
        settings, seed = self.settings, derive_seed(self.seed, "teacher", problem.question, attempt)
        temperature = settings.retry_temperature if attempt else settings.temperature
        run = Run(problem, self.models, self.tools, settings, seed, temperature, on_block)
        answer = await (ChatTeacher if settings.style == "chat" else CompletionTeacher)(run).solve()
        if answer is not None:
            run.log("answer", answer)
        transcript = "".join(map(str, run.blocks))
        return Attempt(
            tagged(answer),
            run.truncated,
            run.usage,
            transcript,
            run.blocks,
            fallbacks=run.unreadable,
        )
