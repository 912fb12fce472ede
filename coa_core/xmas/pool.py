"""The X-MAS pool as the bench, the design and a saved team all use it."""

from functools import cached_property
from pathlib import Path
from typing import Self

from pydantic import NonNegativeFloat, PositiveInt, model_validator

from coa_core.models.reference import ChatModel
from coa_core.models.remote.endpoint import Endpoint, Price
from coa_core.models.remote.model_list import Listed, read_model_list
from coa_core.rollouts.agent import AgentSettings
from coa_core.runtime.params import GradedParams
from coa_core.system.settings import Settings
from coa_core.types import derive_seed
from coa_core.xmas.solvers import Caller


class Pool(Settings):
    pool: dict[str, ChatModel] = {}
    """Names, folders, endpoints, or sft, rl and comas with their tools."""
    model_list: Path | None = None
    """More members, in the X-MAS authors' format. Keep it in `plugins/model_lists/`."""
    helpers: tuple[str, ...] = ()
    """Their answers are revised, merged and judged. By default the first three members."""
    prices: dict[str, Price] = {}
    """For every member, or none. Without them cost is counted in tokens."""
    resident: PositiveInt = 2
    """Local base models in memory at once."""
    max_tokens: PositiveInt = 1024
    """Of a chat model's reply."""
    temperature: NonNegativeFloat = 0.5
    """Of all calls but planning and ranking, which are greedy."""

    @cached_property
    def members(self) -> dict[str, str | Endpoint | list[Listed]]:
        listed = read_model_list(self.model_list) if self.model_list else {}
        if twice := sorted(listed.keys() & self.pool.keys()):
            raise ValueError(f"{twice[0]!r} is in both pool and model_list; rename one")
        return {**self.pool, **listed}

    @model_validator(mode="after")
    def _names_are_members(self) -> Self:
        if not (names := list(self.members)):
            raise ValueError("the pool is empty; name a model in pool, or a file in model_list")
        for key, named in (("helpers", self.helpers), ("prices", self.prices)):
            if strangers := set(named) - set(names):
                raise ValueError(f"{key} names {sorted(strangers)}; choose from {names}")
        if self.prices and (unpriced := set(names) - set(self.prices)):
            raise ValueError(f"prices lacks {sorted(unpriced)}; price every member, or none")
        return self


class PoolParams(GradedParams):
    agent: AgentSettings
    xmas: Pool

    @property
    def caller(self) -> Caller:
        return Caller(self.xmas.max_tokens, self.xmas.temperature, derive_seed(self.seed, "xmas"))
