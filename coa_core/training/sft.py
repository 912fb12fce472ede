"""Distillation: cross-entropy on what the agents wrote."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import islice

from coa_core.losses.supervised import cross_entropy
from coa_core.rollouts.episode import Episode
from coa_core.training.curriculum import endless, shuffled
from coa_core.training.learner.learner import Learner
from coa_core.training.learner.packing import TokenRow
from coa_core.types import derive_seed

Example = Callable[[], Episode]  # An episode is read only when it is trained on.
Batch = Sequence[Example]
_CLOSING_RATE = 1 / 3


def sft_batches(
    examples: Sequence[Example],
    epochs: int,
    batch_size: int,
    seed: int,
    contexts: Sequence[Hashable] = (),
) -> list[Batch]:
    """Returns shuffled batches. `contexts` names for each example the text before its question."""
    batches: list[Batch] = []
    for epoch in range(epochs):
        places = shuffled(contexts or [""] * len(examples), derive_seed(seed, "sft", epoch))
        order = [examples[place] for place in places]
        batches += (order[at : at + batch_size] for at in range(0, len(order), batch_size))
    return batches


def balanced_batches(
    kinds: Iterable[Sequence[Example]], each: int, batch_size: int, seed: int
) -> list[Batch]:
    """Returns batches with `each` examples of every kind, repeating those of a rare kind."""
    drawn = (islice(endless(kind, derive_seed(seed, n)), each) for n, kind in enumerate(kinds))
    return sft_batches([example for kind in drawn for example, _ in kind], 1, batch_size, seed)


def train_sft(
    learner: Learner, batches: Sequence[Batch], done: int = 0, closing: Sequence[Batch] = ()
) -> Iterator[dict[str, float]]:
    """Yields each update's metrics. The `closing` batches have their own, lower schedule."""
    rates = [_lr_schedule(step, len(batches)) for step in range(len(batches))]
    rates += [_CLOSING_RATE * _lr_schedule(n, len(closing)) for n in range(len(closing))]
    for readers, rate in islice(zip([*batches, *closing], rates, strict=True), done, None):
        batch = [read() for read in readers]
        weight = 1 / sum(len(episode.written) for episode in batch)
        rows = [TokenRow(episode.tokens, episode.written, weight) for episode in batch]
        yield learner.update(rows, cross_entropy, rate=rate)


def _lr_schedule(step: int, steps: int) -> float:
    """Returns a factor that rises to 1 over 5% of the steps, then falls linearly towards 0."""
    warm = math.ceil(steps / 20)
    return min((step + 1) / warm, (steps - step) / (steps - warm + 1))
