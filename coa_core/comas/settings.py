"""Settings of the CoMAS training loop."""

from typing import Annotated, Literal

from pydantic import (
    Field,
    PositiveInt,
)

from coa_core.training.settings import PolicySettings


class ComasLoopSettings(PolicySettings):
    questions_per_step: PositiveInt
    """Questions in a batch."""
    discussions: PositiveInt = 4
    """Of each question."""
    normalise_by: Literal["agent", "role", "question"] = "agent"
    """Advantages are normalised over an agent's turns: all, by role, or by question too."""
    clip: Annotated[float, Field(gt=0, lt=1)] = 0.2
    """The ratio is clipped at 1 ± this."""
