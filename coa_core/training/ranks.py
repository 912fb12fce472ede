"""Splits work among the processes of a stage. It also works with a single process."""

from collections.abc import Awaitable, Callable, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import distributed

from coa_core.models.loading import device_of
from coa_core.models.settings import Hardware
from coa_core.system.concurrency import gather
from coa_core.system.errors import UserError
from coa_core.system.processes import all_gather, local_rank, rank, world

T = TypeVar("T")
R = TypeVar("R")
_sampling: Any = None  # a separate process group, as the learner may be using the default one


def join(hardware: Hardware, meeting: Path) -> None:
    global _sampling
    on_gpu = device_of(hardware).type == "cuda"
    if on_gpu:
        if local_rank() >= (count := torch.cuda.device_count()):
            raise UserError(f"learner.processes is above the {count} GPUs of this node. Lower it.")
        torch.cuda.set_device(local_rank())
    patience = timedelta(hours=6)  # one process may wait for another's long rollouts
    # Waiting in NCCL would keep a GPU busy that a vLLM server may need.
    backend = "cpu:gloo,cuda:nccl" if on_gpu else "gloo"
    distributed.init_process_group(backend, meeting.as_uri(), patience, world(), rank())
    _sampling = distributed.new_group(timeout=patience, backend="gloo")


def leave() -> None:
    distributed.destroy_process_group()


async def distributed_map(work: Callable[[T], Awaitable[R]], items: Sequence[T]) -> list[R]:
    """Each process works on its share, which may be empty, and gets all results in order."""
    shares = all_gather(await gather(work(item) for item in items[rank() :: world()]), _sampling)
    return [shares[index % world()][index // world()] for index in range(len(items))]
