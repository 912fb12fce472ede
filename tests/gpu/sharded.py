"""Run by torchrun: FSDP2 in bfloat16 keeps few layers whole, and learns while it samples."""

import asyncio
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.work import rl_settings
from coa_core.losses.supervised import cross_entropy
from coa_core.models.host import Host
from coa_core.models.settings import Hardware, SamplerSettings
from coa_core.system.processes import rank
from coa_core.training import ranks
from coa_core.training.learner.learner import Learner
from coa_core.training.learner.settings import LearnerSettings
from coa_core.training.trainee import Trainee
from tests.gpu.checks import ROWS, rising_reward


class Copies(TorchDispatchMode):
    """Watches for copies of whole weights in another precision, such as autocast makes."""

    def __init__(self):
        super().__init__()
        self.made = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        if operator is torch.ops.aten._to_copy.default and isinstance(args[0], torch.nn.Parameter):
            self.made.append(StorageWeakRef(result.untyped_storage()))
        return result


async def main(hardware, folder):
    sharding = LearnerSettings(0.004, None, gradient_checkpointing=True, strategy="fsdp2")
    learner, alive = Learner.load(str(folder / "base"), sharding, hardware, 0), []
    with Copies() as copies:
        hook = learner.model.get_decoder().norm.register_forward_pre_hook(
            lambda *_: alive.append(sum(not each.expired() for each in copies.made))
        )
        learner.backward(ROWS, cross_entropy, 1.0)
    hook.remove()
    learner.model.zero_grad()
    assert alive == [0], f"{alive} copies of weights outlive their layers"

    settings = rl_settings(steps=30, tasks_per_step=2, group_size=16, max_staleness=1)
    async with Host("torch", hardware, SamplerSettings()) as host:
        trainee = await Trainee.start(learner, host, folder / "rl", settings)
        found = await rising_reward(trainee, settings)
        handed = load_file(trainee.handover / "model.safetensors")
    assert {weight.dtype for weight in handed.values()} == {torch.bfloat16}
    assert {entry["weight"].dtype for entry in learner.state()} == {torch.float32}
    if rank() == 0:
        print(found)


if __name__ == "__main__":
    hardware, folder = Hardware(sys.argv[1], "bfloat16"), Path(sys.argv[2])
    ranks.join(hardware, folder / "meeting")
    asyncio.run(main(hardware, folder))
    ranks.leave()
