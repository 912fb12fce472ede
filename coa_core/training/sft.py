"""Distillation: cross-entropy on what the agents wrote."""

import math
import random
from collections.abc import Iterator, Sequence

from coa_core.losses.objectives import cross_entropy
from coa_core.rollouts.episode import Episode
from coa_core.training.learner.learner import Learner
from coa_core.training.learner.packing import Row
from coa_core.types import derive_seed


def sft_batches(
    lessons: Sequence[Sequence[Episode]], epochs: int, batch_size: int, seed: int
) -> list[list[Episode]]:
    """The episodes of a lesson share most of their tokens, so they stay together."""
    batches = []
    for epoch in range(epochs):
        order = random.Random(derive_seed(seed, "sft", epoch)).sample(lessons, len(lessons))
        batches += [
            [episode for lesson in order[at : at + batch_size] for episode in lesson]
            for at in range(0, len(order), batch_size)
        ]
    return batches


def train_sft(
    learner: Learner, batches: Sequence[Sequence[Episode]], done: int = 0
) -> Iterator[dict[str, float]]:
    for step, batch in enumerate(batches[done:], done):
        weight = 1 / sum(len(episode.written) for episode in batch)
        rows = [Row(episode.tokens, episode.written, weight) for episode in batch]
        yield learner.update(rows, cross_entropy, rate=warm_up_and_decay(step, len(batches)))


def warm_up_and_decay(step: int, steps: int) -> float:
    """Up to 1 over the first twentieth of the steps, then linearly down towards 0."""
    warm = math.ceil(steps / 20)
    return min((step + 1) / warm, (steps - step) / (steps - warm + 1))
