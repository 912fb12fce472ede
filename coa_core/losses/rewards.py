"""Rewards, as the papers define them."""

from typing import NamedTuple


def overlong_penalty(length: int, limit: int) -> float:
    """DAPO: 0 up to seven eighths of the limit, then falling to −1 at the limit."""
    soft = limit * 7 / 8
    return max(-1.0, min(0.0, -(length - soft) / (limit - soft)))


class PeerRewards(NamedTuple):
    solver: float
    evaluator: float
    scorer: float


def peer_rewards(score: int | None) -> PeerRewards:
    """CoMAS: solver and evaluator split one point. An unreadable score costs the scorer alone."""
    if score is None:
        return PeerRewards(0.0, 0.0, -1.0)
    return PeerRewards((score - 1) / 2, (3 - score) / 2, 0.0)
