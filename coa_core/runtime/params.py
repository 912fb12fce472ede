"""Params that several stages read."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from coa_core.models.remote.endpoint import ChatModel
from coa_core.models.settings import BackendName, Hardware, SamplerSettings
from coa_core.runtime import paths
from coa_core.sandbox.settings import SandboxSettings
from coa_core.system.settings import Settings
from coa_core.tools.settings import ToolSettings

CheckpointName = Literal["base", "sft", "rl", "comas"]


class Sampled(Settings):
    backend: BackendName = "torch"
    """Local models are sampled in this process (`torch`) or by a vLLM server."""

    def idle_keys(self) -> set[str]:
        return set() if getattr(self, "enabled", True) else self.keys_but("enabled")


class UserSettings(Settings):
    model: ChatModel
    """This model plays the user, in place of the environment's own `user_turn`."""
    column: str = "user"
    """This column of a task says who the user is, what they know and what they want."""
    max_tokens: PositiveInt = 128
    """A message of the user's has at most this many tokens."""
    temperature: NonNegativeFloat = 0.0
    """The temperature of the user's messages."""


class Tools(ToolSettings):
    summariser: ChatModel | None = None
    """This model summarises each crawled page for the agent."""
    user: UserSettings | None = None
    """With these settings a model plays the user of `tools.environment`."""

    @model_validator(mode="after")
    def _user_has_an_environment(self) -> Self:
        if self.user and not self.environment:
            raise ValueError("`user` needs an `environment`, whose tasks give it its brief")
        return self


class RuntimeParams(Settings):
    seed: int = 0
    """Every random choice of the run is derived from this number."""
    hardware: Hardware
    sampler: SamplerSettings
    tools: Tools
    sandbox: SandboxSettings
    max_outage_share: Annotated[float, Field(ge=0, le=1)] = 0.1
    """A stage stops if tools or the judge fail on more than this share of its episodes."""

    execution_only = ("max_outage_share",)
    _index: Path = paths.INDEX

    @property
    def index(self) -> Path:
        """The folder of the search index."""
        return self._index

    def searching(self, index: Path) -> Self:
        other = self.model_copy()
        other._index = index
        return other


class GradedParams(RuntimeParams):
    judge: ChatModel | None = None
    """This model grades tasks of kind `judged`."""
