"""The X-MAS pool as the bench, the design and a saved team all use it."""

from functools import cached_property
from pathlib import Path
from typing import Self

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from coa_core.models.remote.endpoint import ChatModel, Endpoint, Price
from coa_core.models.remote.model_list import ListedEndpoint, read_model_list
from coa_core.rollouts.settings import AgentSettings
from coa_core.runtime.params import GradedParams
from coa_core.system.settings import Settings


class Pool(Settings):
    pool: dict[str, ChatModel] = {}
    """The members by name: each a model, a folder, an endpoint, or the agent sft, rl or comas."""
    model_list: Path | None = None
    """A file of more members in the X-MAS authors' format. Keep it in `plugins/model_lists/`."""
    helpers: tuple[str, ...] = ()
    """The bench revises, merges and judges these members' answers. The default is the first 3."""
    prices: dict[str, Price] = {}
    """Give a price for every member or for none. Without prices, cost is compute."""
    sizes: dict[str, PositiveFloat] = {}
    """The billions of weights that a member uses for a token. A local model's are counted."""
    with_tools: tuple[str, ...] = ()
    """These members answer as untrained agents, with the workspace's tools."""
    resident: PositiveInt = 2
    """The most local base models that are in memory at once."""
    max_tokens: PositiveInt = 1024
    """The most tokens in one reply of a member that is a chat model."""
    temperature: NonNegativeFloat = 0.5
    """The temperature of all calls but planning and ranking, which are greedy."""

    execution_only = ("resident",)

    @cached_property
    def members(self) -> dict[str, str | Endpoint | list[ListedEndpoint]]:
        listed = read_model_list(self.model_list) if self.model_list else {}
        if twice := sorted(listed.keys() & self.pool.keys()):
            raise ValueError(f"{twice[0]!r} is in both pool and model_list; rename one")
        return {**self.pool, **listed}

    @property
    def has_local(self) -> bool:
        return any(isinstance(member, str) for member in self.pool.values())

    @model_validator(mode="after")
    def _names_are_members(self) -> Self:
        names = list(self.members)
        for key in ("helpers", "prices", "sizes", "with_tools"):
            if strangers := set(getattr(self, key)) - set(names):
                raise ValueError(f"{key} names {sorted(strangers)}; choose from {names}")
        if self.prices and (unpriced := set(names) - set(self.prices)):
            raise ValueError(f"prices lacks {sorted(unpriced)}; price every member, or none")
        return self


class PoolParams(GradedParams):
    agent: AgentSettings
    xmas: Pool
