"""Losses with a fixed target: SFT's cross-entropy, and the regression of PPO's critic.

Every tensor is [trained tokens]. The learner weighs and sums them.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

Terms = tuple[Tensor, dict[str, Tensor]]  # the loss, and what to log


def cross_entropy(logprobs: Tensor, columns: Mapping[str, Tensor]) -> Terms:
    return -logprobs, {}


@dataclass(frozen=True)
class ValueLoss:
    """PPO's critic: ½ max((V − R)², (clip(V, V_old ± c) − R)²). Columns: `return`, `old`."""

    clip: float

    def __call__(self, values: Tensor, columns: Mapping[str, Tensor]) -> Terms:
        old, target = columns["old"], columns["return"]
        clipped = old + (values - old).clamp(-self.clip, self.clip)
        return torch.maximum((values - target) ** 2, (clipped - target) ** 2) / 2, {"value": values}
