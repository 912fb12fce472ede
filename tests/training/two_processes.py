"""Run by torchrun: saves the gradient of each batch, as the processes agree on it."""

import sys

import torch

from coa_core.losses.objectives import cross_entropy
from coa_core.models.settings import Hardware
from coa_core.training.learner.learner import Learner
from coa_core.training.learner.packing import Row
from coa_core.training.learner.settings import LearnerSettings

SHORT = Row([5, 6, 7], [1, 2], 1 / 301)
LONG = Row([2 + n % 200 for n in range(300)], range(1, 300), 1 / 301)
BATCHES = [[SHORT, LONG], [LONG], [SHORT, LONG, Row(LONG.tokens[::-1], [9, 299], 0.1)]]


def gradients(source, micro_batch_tokens):
    settings = LearnerSettings(0.1, None, micro_batch_tokens=micro_batch_tokens)
    learner, found = Learner.load(source, settings, Hardware("cpu"), 0), []
    for rows in BATCHES:
        loss = learner.backward(rows, cross_entropy, 1.0)["loss"]
        found.append((loss, [weight.grad.clone() for weight in learner.model.parameters()]))
        learner.model.zero_grad()
    return found


if __name__ == "__main__":
    result = gradients(sys.argv[1], 100)
    assert torch.distributed.get_world_size() == 2
    if torch.distributed.get_rank() == 1:  # the one that is left without a share
        torch.save(result, sys.argv[2])
    torch.distributed.destroy_process_group()
