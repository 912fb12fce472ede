"""The X-MAS pool as the bench and the design both use it."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from coa_core.evaluation.grid import Caller
from coa_core.programs.agent import Agent, AgentSettings
from coa_core.settings import Settings
from coa_core.stages.shared.checkpoints import read_checkpoints
from coa_core.stages.shared.params import ChatModel, GradedParams
from coa_core.types import Chat, derive_seed

if TYPE_CHECKING:
    from coa_core.stages.shared.runtime import Runtime

_OWN = ("sft", "rl", "comas")  # this pipeline's checkpoints, which come with their tools


class Pool(Settings):
    pool: Annotated[dict[str, ChatModel], Field(min_length=1)]
    helpers: Annotated[tuple[str, ...], Field(min_length=1)]
    max_tokens: PositiveInt = 1024
    temperature: NonNegativeFloat = 0.5

    @model_validator(mode="after")
    def _helpers_are_members(self) -> Self:
        if strangers := set(self.helpers) - set(self.pool):
            raise ValueError(f"helpers names {sorted(strangers)}; choose from {list(self.pool)}")
        return self


class PoolParams(GradedParams):
    agent: AgentSettings
    xmas: Pool

    @property
    def caller(self) -> Caller:
        return Caller(self.xmas.max_tokens, self.xmas.temperature, derive_seed(self.seed, "xmas"))


async def open_pool(
    params: PoolParams, runtime: "Runtime", names: Iterable[str]
) -> dict[str, Chat]:
    members: dict[str, Chat] = {}
    for name in dict.fromkeys(names):
        model = params.xmas.pool[name]
        if isinstance(model, str) and model in _OWN:
            checkpoint = read_checkpoints(model)[0]
            policy = await runtime.host.open(checkpoint.source)
            members[name] = Agent(policy, runtime.tools, params.agent, checkpoint.distilled)
        else:
            members[name] = await runtime.chat(model)
    return members
