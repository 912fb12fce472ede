"""Shards with torch's own FSDP2, because accelerate's silently does not shard on a CPU."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import torch
from peft import PeftModel
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.tensor import DTensor


def shard(scorer: Any, processes: int, device: torch.device, dtype: torch.dtype) -> None:
    """Shards the model. A layer is gathered in `dtype` while it runs, and the embeddings and head
    for the whole pass.

    Gathered in float32, each layer would leave autocast's copy of it behind until the pass ends.
    The model comes from the CPU a layer at a time, so it is never whole on the device.
    """
    mesh = init_device_mesh(device.type, (processes,))
    policy = MixedPrecisionPolicy(dtype, torch.float32, cast_forward_inputs=False)
    inside = scorer.model.get_decoder().modules()
    layers = max((each for each in inside if isinstance(each, nn.ModuleList)), key=len)
    for module in (*layers, scorer):
        for weight in module.parameters():
            if weight.requires_grad and not isinstance(weight, DTensor):
                weight.data = weight.data.to(device).float()
        fully_shard(module, mesh=mesh, mp_policy=policy)


def local(tensor: Tensor) -> Tensor:
    """Returns this process's shard of the tensor, as a view."""
    tensor = tensor.detach()
    return tensor.to_local() if isinstance(tensor, DTensor) else tensor


def resharded(parts: Sequence[Tensor], shard: int, shards: int) -> Tensor:
    """Returns part number `shard` of `shards` of a tensor that was saved in `parts`.

    FSDP2 deals out rows as `torch.chunk` does. A scalar, such as Adam's step, is not divided.
    """
    if not parts[0].dim():
        return parts[0]
    if len(parts) == shards:
        return parts[shard]
    joined = torch.cat(list(parts))
    rows = -(-len(joined) // shards)
    return joined[shard * rows : (shard + 1) * rows]


def whole(tensor: Tensor) -> Tensor:
    """Gathers a sharded tensor. Every process must call this at the same time."""
    return tensor.full_tensor() if isinstance(tensor, DTensor) else tensor


@torch.no_grad()
def gathered(model: Any, dtype: torch.dtype, keep: bool) -> dict[str, Tensor]:
    """Gathers the adapter, or else the whole state with tied weights once. Empty unless `keep`."""
    adapter = isinstance(model, PeftModel)
    saved = ((n, p) for n, p in model.named_parameters() if p.requires_grad or not adapter)
    weights = ((name, whole(weight.to(dtype))) for name, weight in saved)
    stored = model.state_dict().keys()
    buffers = ((name, buffer) for name, buffer in model.named_buffers() if name in stored)
    return {name: tensor.cpu() for name, tensor in chain(weights, buffers) if keep}
