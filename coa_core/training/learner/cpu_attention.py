"""Attention over a pack's tiles on a CPU with bfloat16 instructions.

torch's fused kernel does seven products in float32. This keeps the attention weights and does six,
of which only the scores need float32.
"""

from typing import Any

import torch
from torch import Tensor

from coa_core.models.kernels.tiles import Tiling, folded, unfolded

MOST_KEYS = 1024  # The weights of a longer row would take more memory than all else.


class RoundedAttention(torch.autograd.Function):
    """Queries [T, heads, D] and pairs [T, 2, kv heads, D] in, and [T, heads, D] out."""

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


def _rounded(tensor: Tensor) -> Tensor:
    return tensor.to(torch.bfloat16, memory_format=torch.contiguous_format)
