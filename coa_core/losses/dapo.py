"""DAPO's clipped policy loss. GRPO, PPO and REINFORCE++ are settings of it.

Every tensor is [trained tokens]. The learner weighs and sums them.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from coa_core.losses.supervised import Terms


def k3(logprobs: Tensor, reference: Tensor) -> Tensor:
    """Returns an unbiased estimate of KL(π ‖ π_ref) that is never negative."""
    log_ratio = (reference - logprobs).clamp(-20, 20)
    return log_ratio.exp() - log_ratio - 1


@dataclass(frozen=True)
class ClippedLoss:
    """−min(ρA, clip(ρ, 1 − low, 1 + high)·A), and at most −cA where A < 0.

    Columns: `advantage`; `sampled`, the sampler's log-probabilities; `reference` for the KL term.
    A token that was taught and not sampled has NaN there, and counts as the policy's own.

    With a `correction_cap` the sampler's arithmetic is not trusted to be the learner's. ρ is then
    taken against the learner before the update (column `old`, else this very pass), and each token
    is weighed by min(π_old / π_sampler, cap): truncated importance sampling.
    """

    clip_low: float
    clip_high: float
    dual_clip: float | None = None
    kl_weight: float = 0.0
    correction_cap: float | None = None

    def __call__(self, logprobs: Tensor, columns: Mapping[str, Tensor]) -> Terms:
        advantage, sampled = columns["advantage"], columns["sampled"]
        sampled = torch.where(sampled.isnan(), logprobs.detach(), sampled)
        old = sampled if self.correction_cap is None else columns.get("old", logprobs.detach())
        ratio = (logprobs - old).clamp(-20, 20).exp()
        plain = -ratio * advantage
        loss = torch.maximum(plain, -ratio.clamp(1 - self.clip_low, 1 + self.clip_high) * advantage)
        if self.dual_clip is not None:
            loss = torch.where(advantage < 0, loss.minimum(-self.dual_clip * advantage), loss)
        logged = {"clip_share": (loss != plain).float(), "sampler_gap": (logprobs - sampled).abs()}
        logged["kl_to_sampler"] = k3(sampled, logprobs)
        if self.correction_cap is not None:
            loss = loss * (old - sampled).exp().clamp(max=self.correction_cap)
        if self.kl_weight:
            logged["kl"] = k3(logprobs, columns["reference"])
            loss = loss + self.kl_weight * logged["kl"]
        return loss, logged
