"""Run by torchrun: under each strategy, saves gradients and trains in a workspace."""

import shutil
import sys
from pathlib import Path

import torch

from coa_core.losses.supervised import cross_entropy
from coa_core.models.settings import Hardware
from coa_core.system.processes import barrier, rank
from coa_core.training import ranks
from coa_core.training.learner.learner import Learner
from coa_core.training.learner.packing import TokenRow
from coa_core.training.learner.settings import LearnerSettings
from coa_core.training.learner.sharding import whole
from tests.tiny_pipeline import run_here
from tests.workspace import edit

SHORT = TokenRow([5, 6, 7], [1, 2], 1 / 301)
LONG = TokenRow([2 + n % 200 for n in range(300)], range(1, 300), 1 / 301)
# Even shares, an empty share, and uneven shares.
BATCHES = [[SHORT, LONG], [LONG], [SHORT, LONG, TokenRow(LONG.tokens[::-1], [9, 299], 0.1)]]
STAGES = ("sft", "rl", "comas")


def gradients(source, micro_batch_tokens, strategy="ddp"):
    settings = LearnerSettings(0.1, None, micro_batch_tokens=micro_batch_tokens, strategy=strategy)
    learner, found = Learner.load(source, settings, Hardware("cpu"), 0), []
    for rows in BATCHES:
        loss = learner.backward(rows, cross_entropy, 1.0)["loss"]
        found.append((loss, [whole(weight.grad).clone() for weight in learner.model.parameters()]))
        learner.model.zero_grad()
    return found


def held(source, strategy, folder):
    """How many weights this process holds after an update, and what all of them then compute."""
    settings = LearnerSettings(0.01, None, strategy=strategy)
    learner = Learner.load(source, settings, Hardware("cpu"), 0)
    learner.update([LONG], cross_entropy)
    logprobs = learner.logprobs([SHORT], 1.0)[0]
    learner.save(folder)
    sizes = [
        sum(entry[name].numel() for entry in learner.state()) for name in ("weight", "exp_avg")
    ]
    return sizes, logprobs


if __name__ == "__main__":
    source, root = sys.argv[1], Path(sys.argv[2])
    ranks.join(Hardware("cpu"), root / "meeting")
    for strategy in ("ddp", "fsdp2"):
        found = gradients(source, 100, strategy), *held(source, strategy, root / strategy / "full")
        torch.save(found, root / strategy / f"rank{rank()}.pt")
        for stage in STAGES:
            run_here(root / strategy, stage)
            barrier()
    if rank() == 0:  # leaves the snapshot before the last
        max((root / "fsdp2").glob(".coa/resume/sft/*/step-*/state.json")).unlink()
        (root / "fsdp2/artifacts/sft").rename(root / "fsdp2/artifacts/unbroken")
    barrier()
    if rank() == 0:
        shutil.copytree(root / "fsdp2", root / "interrupted")
        max((root / "ddp").glob(".coa/resume/sft/*/step-*/state.json")).unlink()
        shutil.copytree(root / "ddp", root / "resharded")
        edit(root / "resharded", {"sft.learner.strategy": "fsdp2"})
    barrier()
    for name in ("fsdp2", "resharded"):
        run_here(root / name, "sft")
    ranks.leave()
