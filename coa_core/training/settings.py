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
    steps: PositiveInt = 50
    """The number of batches that are sampled and learnt from. If you raise it, training goes on
    from the finished run."""
    warmup_steps: NonNegativeInt = 5
    """The learning rate rises linearly over this many steps, and then stays constant. Without
    them, the first update can undo what the model could do."""
    temperature: PositiveFloat = 1.0
    """The temperature at which training episodes are sampled."""
    kl_weight: NonNegativeFloat = 0.0
    """The weight of the KL divergence from the model that the stage started with."""
    correction_cap: PositiveFloat = 2.0
    """The largest importance weight that corrects a token for the sampler's rounding or older
    weights."""
    repairs: NonNegativeInt = 2
    """After this many of a group's failed first queries, the policy is taught the query of a paid
    episode of that group, and no failed query gets credit. 0 switches both off."""

    def rate(self, step: int) -> float:
        """Returns the warm-up factor, since Adam's first steps move weights by the full rate."""
        return min(1.0, (step + 1) / (self.warmup_steps + 1))


class DevTasks(Settings):
    tasks: PositiveInt | None = None
    """A check uses this many dev tasks, by default all."""


class ValidationSettings(DevTasks):
    every: PositiveInt = 10
    """The policy is scored on dev each time that it has made this many steps."""


class CriticSettings(Settings):
    learning_rate: PositiveFloat = 1e-5
    """The learning rate of PPO's critic, whose other learner settings are the policy's."""
    value_clip: PositiveFloat = 0.5
    """The furthest that the critic's value of a token may move in one step."""
    gamma: Share = 1.0
    """The factor by which the return is discounted for each token."""
    lam: Share = 1.0
    """The λ of generalised advantage estimation: 1 uses whole returns, and 0 one-step ones."""


class RlSettings(PolicySettings):
    tasks_per_step: PositiveInt = 32
    """The number of tasks in a step's batch, each with one group of episodes."""
    group_size: PositiveInt = 8
    """The number of episodes that are sampled for each task."""
    focus: bool = False
    """Draws tasks more often from the domains and difficulties that the policy now fails at."""
    advantage: Literal["group", "reinforce", "gae"] = "group"
    """An episode is compared with its task's group (DAPO and GRPO), with the whole batch
    (REINFORCE++), or with a critic's values (PPO)."""
    drop_uniform: bool = True
    """Leaves out a group whose episodes all have the same reward before the length penalty."""
    sampling_rounds: PositiveInt = 4
    """The most rounds of sampling in one step. Each later round replaces the groups left out."""
    mini_batches: PositiveInt = 1
    """The number of updates that a step's batch is divided into."""
    mean_over: MeanOver = "tokens"
    """The loss is the mean over all `tokens`, or the mean of the `sequences`' own means."""
    clip_low: Annotated[float, Field(gt=0, lt=1)] = 0.2
    """The ratio of a token's new probability to its old one is clipped below at 1 − `clip_low`."""
    clip_high: PositiveFloat = 0.28
    """The ratio of a token's new probability to its old one is clipped above at 1 + `clip_high`."""
    dual_clip: Annotated[float, Field(gt=1)] | None = 10.0
    """The loss of a token with a negative advantage is at most this multiple of the advantage's
    size. With `null` it has no bound."""
    overlong_penalty: bool = True
    """Adds a penalty that falls from 0 to −0.5 over the last eighth of `agent.max_tokens`."""
    max_staleness: Literal[0, 1] = 0
    """With 1, the next batch is sampled while the learner updates, so its tokens come from weights
    that are one step old. With 0, sampling and updates take turns."""
    critic: CriticSettings = CriticSettings()

    @model_validator(mode="after")
    def _groups_can_differ(self) -> Self:
        if self.group_size == 1 and (self.advantage == "group" or self.drop_uniform):
            raise ValueError(
                "a group of one has nothing to compare with; raise group_size, or set "
                "drop_uniform to false and advantage to reinforce or gae"
            )
        return self
