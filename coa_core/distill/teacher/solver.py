"""The teacher as `generate` and `evaluate` both run it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self, get_args

from coa_core.distill.teacher.chat_run import ChatTeacher
from coa_core.distill.teacher.completion_run import CompletionTeacher
from coa_core.distill.teacher.run import Role, TeacherRun, TeacherSettings
from coa_core.distill.teacher.sql_run import SqlTeacher
from coa_core.models.remote.endpoint import ChatModel
from coa_core.rollouts.attempt import Attempt, tagged
from coa_core.rollouts.prompting import TextCompletionChat
from coa_core.rollouts.tags import CONTEXT, USER, Block
from coa_core.rollouts.toolbox import Toolbox
from coa_core.system.errors import UserError
from coa_core.types import Chat, Problem, derive_seed

if TYPE_CHECKING:
    from coa_core.runtime.resources import Runtime


class TeacherParams(TeacherSettings):
    model: ChatModel
    """The model that plays every role which `roles` leaves out."""
    roles: dict[Role, ChatModel] = {}
    """Other models for single roles, such as `coder` or `verifier`."""


def named(teacher: TeacherParams | None) -> TeacherParams:
    if teacher is None:
        raise UserError("There is no teacher. Name a model in teacher.model in params.yaml.")
    return teacher


@dataclass(frozen=True)
class Teacher:
    models: Mapping[Role, Chat]
    tools: Toolbox
    settings: TeacherSettings
    seed: int
    system: str = ""

    @classmethod
    async def open(
        cls, params: TeacherParams, runtime: "Runtime", seed: int, system: str = ""
    ) -> Self:
        models: dict[Role, Chat] = {}
        for role in get_args(Role):
            model = params.roles.get(role, params.model)
            if isinstance(model, str) and params.style == "completion":
                models[role] = TextCompletionChat(await runtime.host.open(model))
            else:
                models[role] = await runtime.chat(model)
        return cls(models, runtime.tools, params, seed, system)

    async def __call__(
        self, problem: Problem, attempt: int = 0, on_block: Callable[[Block], None] | None = None
    ) -> Attempt:
        settings, seed = self.settings, derive_seed(self.seed, "teacher", problem.question, attempt)
        temperature = settings.retry_temperature if attempt else settings.temperature
        async with self.tools.episode(problem.question, problem.setup, seed) as world:
            run = TeacherRun(
                problem, self.models, world, settings, seed, temperature, on_block, self.system
            )
            team = _team(run)
            if world.context:
                run.log(CONTEXT, world.context)
            said: str | None = world.opening
            while said is not None:
                if said:
                    run.log(USER, said)
                    team.hear(said)
                if (answer := await team.solve()) is None:
                    break
                run.log("answer", answer)
                said = await world.user_turn(answer)
            answer = answer and world.answer(answer, run.blocks)
            reward = await world.reward()
        transcript = "".join(map(str, run.blocks))
        return Attempt(
            tagged(answer),
            run.truncated,
            run.usage,
            transcript,
            run.blocks,
            fallbacks=run.unreadable,
            state_reward=reward,
        )


def _team(run: TeacherRun) -> ChatTeacher | CompletionTeacher | SqlTeacher:
    if run.problem.kind == "sql":
        return SqlTeacher(run)
    return ChatTeacher(run) if run.settings.style == "chat" else CompletionTeacher(run)
