"""Turns rewards into advantages, and penalises episodes that near the token limit."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

Array = np.ndarray


def group_advantages(rewards: Sequence[float]) -> list[float]:
    """DAPO: (R − mean) / (std + 1e-6) among one task's samples. Equal rewards give exactly 0."""
    values = np.asarray(rewards, dtype=np.float64)
    if len(set(rewards)) < 2:
        return [0.0] * len(rewards)
    return ((values - values.mean()) / (values.std(ddof=1) + 1e-6)).tolist()


def reinforce_advantages(
    rewards: Sequence[float], log_ratios: Sequence[Array], kl_weight: float, by_token: bool = True
) -> list[Array]:
    """REINFORCE++: A_t = r − β Σ_{u≥t} log(π/π_ref), with r normalised over the batch.

    A reward counts once `by_token`, or else once a sequence. That must be how the loss takes its
    mean, or the advantages are not centred. The paper normalises the whole sum. Where rewards are
    equal, that divides β out again.
    """
    counted = [
        np.full(len(ratios) if by_token else 1, reward, dtype=np.float64)
        for reward, ratios in zip(rewards, log_ratios, strict=True)
    ]
    return [
        reward - kl_weight * np.cumsum(ratios[::-1], dtype=np.float64)[::-1]
        for reward, ratios in zip(whitened(counted), log_ratios, strict=True)
    ]


def gae(reward: float, values: Array, gamma: float, lam: float) -> Array:
    """PPO: A_t = Σ (γλ)^k δ_{t+k} over the policy's own tokens. The last one gets the reward."""
    deltas = np.append(gamma * values[1:], reward) - values
    sums = accumulate(deltas[::-1], lambda later, delta: delta + gamma * lam * later)
    return np.array(list(sums))[::-1]


def whitened(returns: Sequence[Array]) -> list[Array]:
    """Normalises to mean 0 and deviation 1 over all tokens. Equal values give exactly 0."""
    tokens = np.concatenate(returns)
    if np.ptp(tokens) == 0:
        return [np.zeros_like(values) for values in returns]
    return [(values - tokens.mean()) / (tokens.std() + 1e-8) for values in returns]


def overlong_penalty(length: int, limit: int) -> float:
    """DAPO: 0 up to seven eighths of the limit, then falling to −½ at the limit.

    DAPO's −1 stands beside rewards of ±1. Ours are 0 and 1, so half of it keeps that proportion,
    and a long right episode still ranks above a short wrong one.
    """
    soft = limit * 7 / 8
    return max(-1.0, min(0.0, -(length - soft) / (limit - soft))) / 2
