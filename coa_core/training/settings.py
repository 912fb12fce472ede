"""Settings of the RL and CoMAS loops."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from coa_core.settings import Settings


class PolicySettings(Settings):
    steps: PositiveInt
    temperature: PositiveFloat = 1.0
    kl_weight: NonNegativeFloat = 0.0
    correction_cap: PositiveFloat = 2.0


class DapoSettings(PolicySettings):
    tasks_per_step: PositiveInt
    group_size: Annotated[int, Field(ge=2)] = 8
    sampling_rounds: PositiveInt = 4
    mini_batches: PositiveInt = 1
    clip_low: Annotated[float, Field(gt=0, lt=1)] = 0.2
    clip_high: PositiveFloat = 0.28
    dual_clip: Annotated[float, Field(gt=1)] | None = 10.0
    overlong_penalty: bool = True


class CoevolutionSettings(PolicySettings):
    questions_per_step: PositiveInt
    discussions: PositiveInt = 4
    clip: Annotated[float, Field(gt=0, lt=1)] = 0.2
