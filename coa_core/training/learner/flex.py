"""Attention over a pack's prefix tree on a GPU, by flex attention, which skips hidden blocks."""

from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention.flex_attention import (
    AuxRequest,
    BlockMask,
    create_block_mask,
    flex_attention,
)
from torch.nn.functional import pad

from coa_core.models.kernels.attention import Attend, Scores
from coa_core.training.learner.packing import Pack

# Left to itself, torch gives a pack of under 128 tokens to its kernel for decoding, which has no
# block size for most numbers of heads.
KERNEL_OPTIONS = {"FORCE_USE_FLEX_ATTENTION": True}
_NARROWEST = 16  # head that the kernel takes
WIDEST = 256  # head whose blocks are sure to fit a GPU's shared memory


def tree_mask(pack: Pack, window: int | None, device: torch.device) -> BlockMask:
    size = len(pack.tokens)
    padding = 0, -size % 128  # kernels read whole blocks
    last = pad(torch.from_numpy(pack.last_descendants()), padding, value=-1).to(device)
    position = pad(torch.tensor(pack.positions), padding).to(device)
    oldest = position - window + 1 if window else torch.zeros_like(position)

    def visible(batch: Tensor, head: Tensor, q: Tensor, k: Tensor) -> Tensor:
        return (k <= q) & (q <= last[k]) & (position[k] >= oldest[q])

    return _for(device, create_block_mask)(visible, None, None, size, size, device)


def flex_attend(pack: Pack, device: torch.device) -> Attend:
    masks = cache(partial(tree_mask, pack, device=device))

    def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, scores: Scores) -> Tensor:
        width, mask = value.shape[-1], masks(scores.window)
        inputs = [each.to(value.dtype) for each in (query, key, value)]  # rotation undoes autocast
        if width < _NARROWEST:
            inputs = [pad(each, (0, _NARROWEST - width)) for each in inputs]
        output = _for(device, attention)(*inputs, mask, scores.scale, scores.softcap, scores.sinks)
        return output[..., :width].transpose(1, 2)

    return attend


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: BlockMask,
    scale: float,
    softcap: float | None,
    sinks: Tensor | None,
) -> Tensor:
    cap = None if softcap is None else query.new_full((), softcap, dtype=torch.float32)
    capped = None if cap is None else lambda score, b, h, q, k: cap * torch.tanh(score / cap)
    options: Any = {"scale": scale, "enable_gqa": True, "kernel_options": KERNEL_OPTIONS}
    if sinks is None:
        return flex_attention(query, key, value, capped, mask, **options)
    output, extra = flex_attention(
        query, key, value, capped, mask, return_aux=AuxRequest(lse=True), **options
    )
    assert extra.lse is not None
    return output * (extra.lse - sinks[:, None]).sigmoid()[..., None].to(output.dtype)


def _for(device: torch.device, function: Any) -> Any:
    """Uncompiled, both functions build the whole square. Only tests run them on a CPU."""
    return compiled(function) if device.type == "cuda" else function


@cache
def compiled(function: Any) -> Any:
    return torch.compile(function, dynamic=True)
