"""The agents of CoMAS: their settings, where each starts from, and what they scored on dev."""

import json
from dataclasses import asdict, dataclass, replace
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
from coa_core.models.remote.endpoint import ModelName
from coa_core.runtime import paths
from coa_core.runtime.checkpoints import SFT_PEER, Checkpoint, read_checkpoints, sft_peer
from coa_core.runtime.params import Sampled
from coa_core.system.settings import Settings
from coa_core.training.learner.settings import LearnerSettings
from coa_core.training.settings import Share, ValidationSettings

_FILE = paths.ARTIFACTS / "comas" / "dev.json"


class Peer(Settings):
    model: ModelName = "rl"
    """The agent starts from the `rl` stage's model, from one of `sft.peers` as `sft:NAME`, or
    from a Hugging Face name or a folder."""
    distilled: bool = False
    """Set this if the agent's model writes the tagged format without worked examples."""
    full_weights: bool = False
    """Trains all of this agent's weights, whatever `learner.lora_rank` says."""
    learning_rate: PositiveFloat | None = None
    """This agent learns at this rate in place of `learner.learning_rate`."""

    @property
    def start(self) -> Checkpoint:
        if self.model.startswith(SFT_PEER):
            return sft_peer(self.model.removeprefix(SFT_PEER))
        if self.model == "rl":
            return read_checkpoints("rl")[0]
        return Checkpoint(self.model, True) if self.distilled else Checkpoint.of(self.model)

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
    """With `checked`, critics solve the question again with their tools. `vote` pays for agreeing
    with the other agents, `peer` is the paper's judge, and the rest are ablations and baselines."""
    min_majority: Share = 0.5
    """A turn is not trained on if the majority that it is compared with has a smaller share."""
    validation: ValidationSettings | None = ValidationSettings()
    """Each agent is scored on dev, and keeps the weights that did best. With `null` it keeps its
    last weights, as a control should, even if they are worse."""
    stop_on_collapse: bool = True
    """Training ends once the reward has collapsed, or every agent is clearly worse on dev."""
    audit_tasks: NonNegativeInt | None = None
    """The reward is checked against true grades on this many dev tasks, by default all."""
    discussion: DiscussionSettings = DiscussionSettings()
    learner: LearnerSettings = LearnerSettings(learning_rate=1e-5)
    """These settings say how the agents' weights are updated."""

    @model_validator(mode="after")
    def _voters_can_differ(self) -> Self:
        if self.reward == "no_scoring" and self.discussion.evaluations < 2:
            raise ValueError("no_scoring pays for agreement; set discussion.evaluations above 1")
        if self.reward == "vote" and len(self.peers) < 2:
            raise ValueError("vote pays for agreeing with other agents; set agents above 1")
        return self

    @model_validator(mode="after")
    def _kl_is_used(self) -> Self:
        if self.update == "imitate" and self.kl_weight:
            raise ValueError("imitate has no KL term; set kl_weight to 0, or update to reinforce")
        return self

    @property
    def peers(self) -> tuple[Peer, ...]:
        return (Peer(),) * self.agents if isinstance(self.agents, int) else self.agents


@dataclass(frozen=True)
class DevScores:
    before: list[float]
    after: list[float]
    best_start: Checkpoint

    def write(self) -> None:
        _FILE.write_text(json.dumps({"format": 1} | asdict(self), indent=2) + "\n")

    @classmethod
    def read(cls) -> Self | None:
        """Returns None if the stage was off, made no dev checks, or was run by version 0.2.0."""
        if not _FILE.is_file():
            return None
        found = json.loads(_FILE.read_text())
        return cls(found["before"], found["after"], Checkpoint(**found["best_start"]))
