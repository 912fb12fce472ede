"""Settings of the RL loop, and those that CoMAS shares with it."""

from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from coa_core.system.settings import Settings

Share = Annotated[float, Field(ge=0, le=1)]
MeanOver = Literal["tokens", "sequences"]


class PolicySettings(Settings):
    steps: PositiveInt
    """Each samples a batch and learns from it."""
    warmup_steps: NonNegativeInt = 0
    """Over which the learning rate rises."""
    temperature: PositiveFloat = 1.0
    """Of sampling."""
    kl_weight: NonNegativeFloat = 0.0
    """β, of the KL to the weights that the stage started from."""
    correction_cap: PositiveFloat = 2.0
    """vLLM: the most that a token's importance weight can be."""
    skip_certain: Annotated[float, Field(ge=0.9, le=1)] | None = None
    """Tokens sampled with a higher probability are not trained, which saves time."""

    def rate(self, step: int) -> float:
        """Of the learning rate. Adam's first updates move every weight by the whole of it."""
        return min(1.0, (step + 1) / (self.warmup_steps + 1))


class CriticSettings(Settings):
    learning_rate: PositiveFloat = 1e-5
    """Its other settings are the policy's."""
    value_clip: PositiveFloat = 0.5
    """How far a value may move in a step."""
    gamma: Share = 1.0
    """The discount for each token."""
    lam: Share = 1.0
    """GAE's λ."""


class RlSettings(PolicySettings):
    tasks_per_step: PositiveInt
    """Groups in a batch."""
    group_size: PositiveInt = 8
    """Episodes of each task."""
    focus: bool = False
    """Draws tasks more often from the domains and difficulties that the policy now fails at."""
    advantage: Literal["group", "reinforce", "gae"] = "group"
    """Against the task's group, against the batch (REINFORCE++), or a critic (PPO)."""
    drop_uniform: bool = True
    """Leaves out groups with equal rewards."""
    sampling_rounds: PositiveInt = 4
    """Above 1, such groups are replaced by new ones."""
    mini_batches: PositiveInt = 1
    """Updates a step."""
    mean_over: MeanOver = "tokens"
    """The loss is a mean over all tokens, or over sequences' own means."""
    clip_low: Annotated[float, Field(gt=0, lt=1)] = 0.2
    """The ratio is clipped at 1 − this."""
    clip_high: PositiveFloat = 0.28
    """And at 1 + this."""
    dual_clip: Annotated[float, Field(gt=1)] | None = 10.0
    """Bounds the loss of a token with a negative advantage."""
    overlong_penalty: bool = True
    """Falls to −1 over the last eighth of `agent.max_tokens`."""
    critic: CriticSettings = CriticSettings()

    @model_validator(mode="after")
    def _groups_can_differ(self) -> Self:
        if self.group_size == 1 and (self.advantage == "group" or self.drop_uniform):
            raise ValueError(
                "a group of one has nothing to compare with; raise group_size, or set "
                "drop_uniform to false and advantage to reinforce or gae"
            )
        return self
