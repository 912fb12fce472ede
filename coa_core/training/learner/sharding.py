"""FSDP2, straight from torch: accelerate's silently does not shard on a CPU."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor


def shard(scorer: Any, processes: int) -> None:
    """A layer is gathered while it runs. Embeddings and head are for the whole pass."""
    mesh = init_device_mesh(scorer.model.device.type, (processes,))
    stacks = (module for module in scorer.modules() if isinstance(module, nn.ModuleList))
    for layer in max(stacks, key=len):
        fully_shard(layer, mesh=mesh)
    fully_shard(scorer, mesh=mesh)


def local(tensor: Tensor) -> Tensor:
    """This process's part, as a view."""
    tensor = tensor.detach()
    return tensor.to_local() if isinstance(tensor, DTensor) else tensor


def resharded(parts: Sequence[Tensor], shard: int, shards: int) -> Tensor:
    """One of `shards` parts of a tensor that was saved in `parts`.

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
    """Every process must ask at the same time."""
    return tensor.full_tensor() if isinstance(tensor, DTensor) else tensor


@torch.no_grad()
def gathered(model: Any, keep: bool) -> dict[str, Tensor]:
    """The trainable weights by name, a tied one once, in the memory of the process that keeps."""
    weights = ((n, whole(p)) for n, p in model.named_parameters() if p.requires_grad)
    return {name: weight.cpu() for name, weight in weights if keep}
