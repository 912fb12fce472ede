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

from coa_core.comas.rewards import REVIEWERS, RewardName
from coa_core.comas.settings import ComasLoopSettings, DiscussionSettings
from coa_core.distill.teacher.solver import TeacherParams
from coa_core.models.folders import base_of
from coa_core.models.remote.endpoint import ChatModel
from coa_core.models.settings import INT8
from coa_core.rollouts.settings import AgentSettings
from coa_core.runtime import paths
from coa_core.runtime.checkpoints import SFT_PEER, Checkpoint, read_checkpoints, sft_peer
from coa_core.runtime.params import GradedParams, Sampled
from coa_core.system.settings import Settings
from coa_core.training.learner.settings import LearnerSettings
from coa_core.training.settings import Share, ValidationSettings

TEACHER = "teacher"
_FILE = paths.ARTIFACTS / "comas" / "dev.json"


class Peer(Settings):
    model: ChatModel = "rl"
    """The agent is the `rl` stage's model, one of `sft.peers` as `sft:NAME`, the `teacher`, a
    Hugging Face name, a folder or an endpoint."""
    frozen: bool = False
    """The agent solves and checks, and never learns. The teacher, an int8 model and an endpoint are
    always frozen."""
    distilled: bool = False
    """Set this if the agent's model writes the tagged format without worked examples."""
    full_weights: bool = False
    """Trains all of this agent's weights, whatever `learner.lora_rank` says."""
    learning_rate: PositiveFloat | None = None
    """This agent learns at this rate in place of `learner.learning_rate`."""

    @property
    def learns(self) -> bool:
        name = self.model
        return isinstance(name, str) and not (self.frozen or name == TEACHER or name.endswith(INT8))

    @property
    def is_own(self) -> bool:
        """Returns whether an earlier stage of this pipeline makes the agent."""
        return isinstance(self.model, str) and (
            self.model == "rl" or self.model.startswith(SFT_PEER)
        )

    @property
    def start(self) -> Checkpoint:
        name = str(self.model)
        if name.startswith(SFT_PEER):
            return sft_peer(name.removeprefix(SFT_PEER))
        if name == "rl":
            return read_checkpoints("rl")[0]
        return Checkpoint(name, True) if self.distilled else Checkpoint.of(name)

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
    ] = (Peer(), Peer(model=TEACHER))
    """A list describes each agent, and a number trains that many copies of the RL policy."""
    reward: RewardName = "checked"
    """`checked` pays for reaching the outcome of the agents on other base models. `peer` is the
    paper's judge, and the rest are its ablations and baselines."""
    revise: bool = True
    """Where no first solution of the learners has a frozen agent's result, that agent is shown
    their query and its result, and solves again. Only tasks of kind `sql` are revised."""
    min_majority: Share = 0.5
    """A solution is left out if the outcome that it is checked against has a smaller share."""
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
        if not self.learners:
            raise ValueError("every agent is frozen; add one that learns, such as {model: rl}")
        if self.frozen and REVIEWERS[self.reward]:
            raise ValueError(
                f"a frozen agent writes no reviews, which the reward {self.reward} needs; "
                "set agents to a number, or list only agents that learn"
            )
        solutions = len(self.peers) * self.discussions * self.discussion.rounds
        if self.reward == "checked" and solutions == 1:
            raise ValueError("checked has nothing to check against; add an agent or a discussion")
        return self

    @model_validator(mode="after")
    def _kl_is_used(self) -> Self:
        if self.update == "imitate" and self.kl_weight:
            raise ValueError("imitate has no KL term; set kl_weight to 0, or update to reinforce")
        return self

    @property
    def peers(self) -> tuple[Peer, ...]:
        return (Peer(),) * self.agents if isinstance(self.agents, int) else self.agents

    @property
    def learners(self) -> list[Peer]:
        return [peer for peer in self.peers if peer.learns]

    @property
    def frozen(self) -> list[Peer]:
        return [peer for peer in self.peers if not peer.learns]


class ComasParams(GradedParams):
    teacher: TeacherParams | None = None
    agent: AgentSettings
    comas: Comas

    def idle_keys(self) -> set[str]:
        if not self.comas.enabled:
            return self.keys_but("comas")
        return set() if any(map(self.team_of, self.comas.frozen)) else {"teacher"}

    @model_validator(mode="after")
    def _has_its_teacher(self) -> Self:
        is_asked = self.comas.enabled and any(p.model == TEACHER for p in self.comas.peers)
        if is_asked and not self.teacher:
            raise ValueError("comas.agents has the teacher; name a model in teacher.model")
        return self

    def team_of(self, peer: Peer) -> TeacherParams | None:
        """Returns the teacher's team, played by a frozen agent. A distilled agent needs none."""
        if peer.model == TEACHER:
            return self.teacher
        if peer.learns or peer.is_own or (isinstance(peer.model, str) and peer.start.distilled):
            return None
        team = self.teacher or TeacherParams(model=peer.model)
        return team.model_copy(update={"model": peer.model, "roles": {}})

    @property
    def bases(self) -> list[str]:
        """Returns the base model of each agent. Those that learn come first."""

        def base(peer: Peer) -> str:
            model = team.model if (team := self.team_of(peer)) else peer.start.source
            return base_of(model.removesuffix(INT8)) if isinstance(model, str) else model.model

        return list(map(base, [*self.comas.learners, *self.comas.frozen]))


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
