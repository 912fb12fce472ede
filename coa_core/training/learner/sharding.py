"""FSDP2, straight from torch: accelerate's silently does not shard on a CPU."""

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


def whole(tensor: Tensor) -> Tensor:
    """Every process must ask at the same time."""
    return tensor.full_tensor() if isinstance(tensor, DTensor) else tensor


@torch.no_grad()
def gathered(model: Any, keep: bool) -> dict[str, Tensor]:
    """The trainable weights by name, a tied one once, in the memory of the process that keeps."""
    weights = ((n, whole(p)) for n, p in model.named_parameters() if p.requires_grad)
    return {name: weight.cpu() for name, weight in weights if keep}
