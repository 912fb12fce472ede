"""Attention over a pack's prefix tree: by tiles on a CPU, and by flex attention on a GPU.

On a CPU, torch's fused kernel does seven products in float32. Ours keeps the attention weights and
does six, of which only the scores need float32.
"""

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
from coa_core.models.kernels.tiles import Tiling, folded, unfolded
from coa_core.training.learner.packing import Pack

MOST_KEYS = 1024  # The weights of a longer row would take more memory than all else.
# Left to itself, torch gives a pack of under 128 tokens to its kernel for decoding, which has no
# block size for most numbers of heads.
KERNEL_OPTIONS = {"FORCE_USE_FLEX_ATTENTION": True}
_MIN_HEAD_DIM = 16  # The kernel takes no narrower head.
_MOST_COMPILATIONS = 128  # Each shape of heads takes up to 6, and torch allows 8 in all.
WIDEST = 256  # the largest head dimension whose blocks surely fit a GPU's shared memory


class RoundedAttention(torch.autograd.Function):
    """Maps queries [T, heads, D] and pairs [T, 2, kv heads, D] to [T, heads, D] in bfloat16."""

    @staticmethod
    def forward(ctx: Any, query: Tensor, pairs: Tensor, tiling: Tiling, scale: float) -> Tensor:
        outputs, kept, query = [], list[Tensor](), query * scale
        for rows, keys, bias in tiling.batches:
            q, k, v = folded(query.index_select(0, rows), pairs.index_select(0, keys), len(bias))
            weights = (q @ k.mT).add_(bias).softmax(-1).bfloat16()
            kept += (weights, *(_rounded(each) for each in (q, k, v)))
            outputs.append(unfolded(weights @ kept[-1], query.shape[1]))
        ctx.save_for_backward(*kept)
        ctx.tiling, ctx.scale, ctx.shapes = tiling, scale, (query.shape, pairs.shape)
        return torch.cat(outputs).index_select(0, tiling.places).float()

    @staticmethod
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor, Tensor, None, None]:
        batches, places = ctx.tiling
        d_query, d_pairs = (d_output.new_zeros(shape) for shape in ctx.shapes)
        sizes, kept = [len(batch.rows) for batch in batches], ctx.saved_tensors
        d_padded = d_output.new_zeros(sum(sizes), *d_output.shape[1:], dtype=torch.bfloat16)
        d_padded.index_copy_(0, places, d_output.bfloat16())  # Padding has no gradient.
        for at, ((rows, keys, _), d_rows) in enumerate(
            zip(batches, d_padded.split(sizes), strict=True)
        ):
            weights, q, k, v = kept[4 * at : 4 * at + 4]
            d_out = d_rows.view(len(q), len(rows) // len(q), q.shape[1], -1, q.shape[3])
            d_out = d_out.transpose(1, 2).flatten(2, 3)
            d_scores = torch._softmax_backward_data(d_out @ v.mT, weights, -1, weights.dtype)
            d_query.index_add_(0, rows, unfolded(d_scores @ k, d_query.shape[1]).float())
            both = torch.stack((d_scores.mT @ q, weights.mT @ d_out))  # [2, tiles, kv heads, K, D]
            d_pairs.index_add_(0, keys, both.permute(1, 3, 0, 2, 4).flatten(0, 1).float())
        return d_query.mul_(ctx.scale), d_pairs, None, None


def flex_attend(pack: Pack, device: torch.device) -> Attend:
    masks = cache(partial(_tree_mask, pack, device=device))

    def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, scores: Scores) -> Tensor:
        width, mask = value.shape[-1], masks(scores.window)
        inputs = [each.to(value.dtype) for each in (query, key, value)]  # rotation undoes autocast
        if width < _MIN_HEAD_DIM:
            inputs = [pad(each, (0, _MIN_HEAD_DIM - width)) for each in inputs]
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


@cache
def compiled(function: Any) -> Any:
    """Past its limit of compilations torch would run the function as it is, with T × T scores.
    Under `fullgraph` that is an error, and the limit is one that no mix of models reaches."""
    whole = torch.compile(function, dynamic=True, fullgraph=True)
    return torch._dynamo.config.patch(recompile_limit=_MOST_COMPILATIONS)(whole)


def _tree_mask(pack: Pack, window: int | None, device: torch.device) -> BlockMask:
    size = len(pack.tokens)
    padding = 0, -size % 128  # kernels read whole blocks
    last = pad(torch.from_numpy(pack.last_descendants()), padding, value=-1).to(device)
    position = pad(torch.tensor(pack.positions), padding).to(device)
    oldest = position - window + 1 if window else torch.zeros_like(position)

    def visible(batch: Tensor, head: Tensor, q: Tensor, k: Tensor) -> Tensor:
        return (k <= q) & (q <= last[k]) & (position[k] >= oldest[q])

    return _for(device, create_block_mask)(visible, None, None, size, size, device)


def _for(device: torch.device, function: Any) -> Any:
    """Compiles on a GPU, to avoid building the whole T × T matrix. Only tests use a CPU."""
    return compiled(function) if device.type == "cuda" else function


def _rounded(tensor: Tensor) -> Tensor:
    return tensor.to(torch.bfloat16, memory_format=torch.contiguous_format)
