"""Settings of the CoMAS training loop."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from coa_core.training.settings import PolicySettings


class ComasLoopSettings(PolicySettings):
    questions_per_step: PositiveInt = 32
    """The number of questions that are discussed in one step."""
    discussions: PositiveInt = 4
    """The number of separate discussions of each question."""
    normalise_by: Literal["agent", "role", "question"] = "agent"
    """An agent's advantages are normalised over all its turns (`agent`), over its turns in one
    `role`, or over its turns in one role on one `question`."""
    mask_truncated: bool = False
    """Leaves a turn that was cut off at its token limit out of the loss and the baseline."""
    clip: Annotated[float, Field(gt=0, lt=1)] = 0.2
    """The ratio of a token's new probability to its old one is clipped at 1 ± `clip`."""
