"""Three estimators turn rewarded episodes into advantages. Each keeps the episodes' order."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING

import numpy as np

from coa_core.losses.advantages import Array, gae, group_advantages, reinforce_advantages, whitened
from coa_core.losses.supervised import ValueLoss
from coa_core.rollouts.episode import Episode
from coa_core.training.learner.learner import Learner
from coa_core.training.learner.packing import TokenRow
from coa_core.training.trainee import Experience, Trainee

if TYPE_CHECKING:
    from coa_core.training.settings import CriticSettings, MeanOver

Scored = tuple[Episode, float]  # an episode with at least one written token, and its reward
Estimate = tuple[list[Experience], dict[str, float]]  # the experiences, and the metrics to log


def against_group(groups: Sequence[Sequence[Scored]]) -> Estimate:
    return [
        Experience(episode, [advantage] * len(episode.written))
        for group in groups
        for (episode, _), advantage in zip(
            group, group_advantages([reward for _, reward in group]), strict=True
        )
    ], {}


def against_batch(
    trainee: Trainee,
    scored: Sequence[Scored],
    mean_over: "MeanOver",
    baselines: Sequence[Sequence[int]] = (),
) -> Estimate:
    """Returns REINFORCE++ advantages, whose KL term is in the return and not in the loss.

    `baselines` has sets of indices, and by default one of all. An episode's reward is normalised
    within the last set that holds it.
    """
    episodes, rewards = [episode for episode, _ in scored], [reward for _, reward in scored]
    anchors = trainee.anchors(episodes)
    log_ratios = [np.subtract(e.logprobs, a) for e, a in zip(episodes, anchors, strict=True)]
    advantages: dict[int, Array] = {}
    for places in baselines or [range(len(scored))]:
        own = [rewards[at] for at in places], [log_ratios[at] for at in places]
        found = reinforce_advantages(*own, trainee.settings.kl_weight, mean_over == "tokens")
        advantages |= zip(places, found, strict=True)
    logged = {"kl": float(np.concatenate(log_ratios).mean())} if trainee.reference else {}
    return [Experience(e, advantages[at].tolist()) for at, e in enumerate(episodes)], logged


@dataclass(frozen=True)
class Critic:
    learner: Learner
    settings: "CriticSettings"

    def estimate(self, scored: Sequence[Scored], mini_batches: int) -> Estimate:
        """Computes GAE from the current values, and then trains the critic on the returns."""
        settings, episodes = self.settings, [episode for episode, _ in scored]
        values = self.learner.logprobs([TokenRow(e.tokens, e.written) for e in episodes], 1.0)
        advantages = [
            gae(reward, np.array(old), settings.gamma, settings.lam)
            for (_, reward), old in zip(scored, values, strict=True)
        ]
        logs = []
        for part in np.array_split(range(len(scored)), min(mini_batches, len(scored))):
            weight = 1 / sum(len(values[at]) for at in part)
            columns = (
                {"old": values[at], "return": list(advantages[at] + values[at])} for at in part
            )
            rows = [
                TokenRow(episodes[at].tokens, episodes[at].written, weight, own)
                for at, own in zip(part, columns, strict=True)
            ]
            logs.append(self.learner.update(rows, ValueLoss(settings.value_clip)))
        logged = {f"critic/{name}": fmean(log[name] for log in logs) for name in ("loss", "value")}
        pairs = zip(episodes, whitened(advantages), strict=True)
        return [Experience(episode, each.tolist()) for episode, each in pairs], logged
