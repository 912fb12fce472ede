"""Attention for sampling on a CPU, in which a prefix that many requests share is read once.

All of their queries attend to that trunk in one dense call, and to their own keys in tiles. The
two results are then weighed by their softmax denominators, which gives attention over all keys.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from coa_core.models.kernels.attention import Scores
from coa_core.models.kernels.tiles import (
    Branch,
    Tiling,
    attend_tiles,
    folded,
    plan_tiles,
    shared_length,
    unfolded,
)

_MIN_KEYS_SAVED = 1024  # keys. A trunk that saves fewer does not pay for its call.
_MANY_QUERIES = 32
_NO_TILE_UNIT = torch.cpu._is_avx512_bf16_supported() and not torch.cpu._is_amx_tile_supported()


class Trunk(NamedTuple):
    rows: slice
    keys: Tensor


class Forest(NamedTuple):
    trunks: list[Trunk]
    tiling: Tiling  # of the keys that are in no trunk


def plan_forest(branches: Sequence[Branch], group: int, like: Tensor) -> Forest:
    if not like.is_cpu:
        return Forest([], plan_tiles(branches, group, like))
    trunks, rest, first_row = [], list[Branch](), 0
    for family, length in _families(branches):
        rows = slice(first_row, first_row := first_row + sum(branch.new for branch in family))
        if (len(family) - 1) * length >= _MIN_KEYS_SAVED:
            trunks.append(Trunk(rows, torch.from_numpy(family[0].path[:length])))
            rest += (Branch(path[length:], new) for path, new in family)
        else:
            rest += family
    return Forest(trunks, plan_tiles(rest, group, like))


def attend_forest(forest: Forest, query: Tensor, pairs: Tensor, scale: float) -> Tensor:
    """Returns attention over trunks and tiles. The query and result are [T, heads, D]."""
    if not forest.trunks:
        return attend_tiles(forest.tiling, query, pairs, Scores(scale))

    def attend(queries: Tensor, keys: Tensor, bias: Tensor | None) -> tuple[Tensor, Tensor]:
        inputs = folded(queries, pairs.index_select(0, keys), 1 if bias is None else len(bias))
        if query.dtype == torch.bfloat16 and inputs[0].shape[2] >= _MANY_QUERIES and _NO_TILE_UNIT:
            output, log_mass = _matmul_attention(*inputs, bias, scale)
        else:
            kernel = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu.default
            output, log_mass = kernel(*inputs, attn_mask=bias, scale=scale)
        return unfolded(output, query.shape[1]), unfolded(log_mass[..., None], query.shape[1])

    batches, places = forest.tiling
    parts = [attend(query.index_select(0, rows), keys, bias) for rows, keys, bias in batches]
    output, log_mass = (
        torch.cat(each).index_select(0, places) for each in zip(*parts, strict=True)
    )
    output = output.float()
    for rows, keys in forest.trunks:
        shared, shared_mass = attend(query[rows], keys, None)
        output[rows].lerp_(shared.float(), (shared_mass - log_mass[rows]).sigmoid_())
    return output


def _families(branches: Sequence[Branch]) -> Iterator[tuple[Sequence[Branch], int]]:
    """Splits branches into (neighbours, shared prefix length), to save the most key reads."""
    earlier = [path[:-new] for path, new in branches]
    shared = np.array([shared_length(*pair) for pair in pairwise(earlier)], dtype=int)

    def best(start: int, end: int) -> tuple[int, list[tuple[slice, int]]]:
        """Returns the keys saved and the runs: one run, or a cut where least is shared."""
        if end - start == 1:
            return 0, [(slice(start, end), 0)]
        length = int(shared[start : end - 1].min())
        cuts = start + 1 + np.flatnonzero(shared[start : end - 1] == length)
        parts = [best(*part) for part in pairwise([start, *cuts.tolist(), end])]
        together, apart = (end - start - 1) * length, sum(saved for saved, _ in parts)
        if together >= apart:
            return together, [(slice(start, end), length)]
        return apart, [run for _, runs in parts for run in runs]

    return ((branches[run], length) for run, length in best(0, len(branches))[1])


def _matmul_attention(
    query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, scale: float
) -> tuple[Tensor, Tensor]:
    """Attends by matmuls: without AMX the fused kernel upcasts bfloat16 and is 3× slower."""
    scores = (query @ key.contiguous().mT).float().mul_(scale)
    weights = (scores if bias is None else scores.add_(bias)).softmax(-1)
    return weights.bfloat16() @ value.contiguous(), scores.amax(-1) - weights.amax(-1).log_()
