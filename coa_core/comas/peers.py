"""The agents of CoMAS, as the stage that trains them and the one that audits them both see them."""

from dataclasses import replace
from typing import Annotated, Any, Self

from pydantic import (
    Discriminator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    Tag,
    model_validator,
)

from coa_core.comas.rewards import RewardName
from coa_core.comas.settings import ComasLoopSettings, DiscussionSettings
from coa_core.models.reference import ModelName
from coa_core.runtime.checkpoints import Checkpoint, read_checkpoints
from coa_core.runtime.params import Sampled
from coa_core.system.settings import Settings
from coa_core.training.learner.settings import LearnerSettings


class Peer(Settings):
    model: ModelName = "rl"
    """The agent starts from the `rl` stage's model, a Hugging Face name or a folder."""
    distilled: bool = False
    """Set this if the agent's model writes the tagged format without worked examples."""
    full_weights: bool = False
    """Trains all of this agent's weights, whatever `learner.lora_rank` says."""
    learning_rate: PositiveFloat | None = None
    """This agent learns at this rate in place of `learner.learning_rate`."""

    @property
    def start(self) -> Checkpoint:
        own = self.model == "rl"
        return read_checkpoints("rl")[0] if own else Checkpoint(self.model, self.distilled)

    def learner(self, usual: LearnerSettings) -> LearnerSettings:
        rank = None if self.full_weights else usual.lora_rank
        return replace(
            usual, lora_rank=rank, learning_rate=self.learning_rate or usual.learning_rate
        )


def _form(value: Any) -> str:
    return "(list)" if isinstance(value, list | tuple) else "(number)"


class Comas(ComasLoopSettings, Sampled):
    enabled: bool = True
    """With `false`, the stage hands on the model of `rl` without training it."""
    agents: Annotated[
        Annotated[PositiveInt, Tag("(number)")]
        | Annotated[tuple[Peer, ...], Field(min_length=1), Tag("(list)")],
        Discriminator(_form),
    ] = 4
    """A number trains that many copies of the RL policy, and a list describes each agent."""
    reward: RewardName = "peer"
    """`peer` is CoMAS's own reward, and the others are its ablations and baselines."""
    audit_tasks: NonNegativeInt | None = None
    """The peer reward is checked against true grades on this many dev tasks, by default all."""
    discussion: DiscussionSettings = DiscussionSettings()
    learner: LearnerSettings = LearnerSettings(learning_rate=1e-5)
    """These settings say how the agents' weights are updated."""

    @model_validator(mode="after")
    def _voters_can_differ(self) -> Self:
        if self.reward == "no_scoring" and self.discussion.evaluations < 2:
            raise ValueError("no_scoring pays for agreement; set discussion.evaluations above 1")
        return self

    @property
    def peers(self) -> tuple[Peer, ...]:
        return (Peer(),) * self.agents if isinstance(self.agents, int) else self.agents
