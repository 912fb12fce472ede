"""Params that several stages read."""

from typing import Annotated, Literal

from pydantic import Field

from coa_core.models.reference import ChatModel
from coa_core.models.settings import BackendName, Hardware, SamplerSettings
from coa_core.sandbox.settings import SandboxSettings
from coa_core.system.settings import Settings
from coa_core.tools.settings import ToolSettings

CheckpointName = Literal["base", "sft", "rl", "comas"]


class Sampled(Settings):
    backend: BackendName = "torch"
    """Local models are sampled in this process (`torch`) or by a vLLM server."""


class Tools(ToolSettings):
    summariser: ChatModel | None = None
    """This model summarises each crawled page for the agent."""


class RuntimeParams(Settings):
    seed: int
    """Every random choice of the run is derived from this number."""
    hardware: Hardware
    sampler: SamplerSettings
    tools: Tools
    sandbox: SandboxSettings
    max_outage_share: Annotated[float, Field(ge=0, le=1)] = 0.1
    """A stage stops if tools or the judge fail on more than this share of its episodes."""


class GradedParams(RuntimeParams):
    judge: ChatModel | None = None
    """This model grades tasks of kind `judged`."""
