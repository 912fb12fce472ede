"""Settings of the CoMAS training loop."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from coa_core.system.settings import Settings
from coa_core.training.settings import PolicySettings


class DiscussionSettings(Settings):
    protocol: Literal["rounds", "waves"] = "waves"
    """In `rounds` one drawn agent solves after another, and in `waves` all agents solve at once."""
    rounds: PositiveInt = 1
    """The number of rounds or waves in one discussion, which the paper calls m."""
    evaluations: PositiveInt = 1
    """The number of reviews of each solution, which the paper calls n."""
    history: NonNegativeInt = 2
    """The number of earlier solutions shown with their critiques, which the paper calls κ."""
    evaluator_history: bool = True
    """With `false`, only solvers are shown the history, and evaluators are not."""
    balanced_reviewers: bool = False
    """Deals reviews from a shuffle of the agents, so that each does equally many in a discussion.
    Otherwise each reviewer is drawn on its own."""
    max_tokens: PositiveInt = 256
    """A critique, or a scorer's reason, has at most this many tokens."""


class ComasLoopSettings(PolicySettings):
    questions_per_step: PositiveInt = 32
    """The number of questions that are discussed in one step."""
    discussions: PositiveInt = 8
    """The number of separate discussions of each question."""
    update: Literal["reinforce", "imitate"] = "reinforce"
    """With `reinforce`, an agent takes the paper's policy-gradient step on its own turns. With
    `imitate`, it learns the best-paid solution of each question that it failed, from any agent."""
    batch_size: PositiveInt = 2
    """The number of solutions in one update of `imitate`."""
    normalise_by: Literal["agent", "role", "question"] = "question"
    """An agent's advantages are normalised over all its turns (`agent`), over its turns in one
    `role`, or over its turns in one role on one `question`. A turn that is alone on its question is
    compared with its role."""
    mask_truncated: bool = False
    """Leaves a turn that was cut off at its token limit out of the loss and the baseline."""
    mini_batches: PositiveInt = 2
    """The number of updates that a step's questions are divided into."""
    clip: Annotated[float, Field(gt=0, lt=1)] = 0.2
    """The ratio of a token's new probability to its old one is clipped at 1 ± `clip`. It acts from
    a step's second update on."""
