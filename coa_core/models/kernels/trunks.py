"""Attention for sampling on a CPU, in which a prefix that many requests share is read once.

All of their queries attend to that trunk in one dense call, and to their own keys in tiles. The
two results are then weighed by their softmax denominators, which gives attention over all keys.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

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

LEAST_SAVED = 1024  # keys. A trunk that saves fewer does not pay for its call.


class Trunk(NamedTuple):
    rows: slice
    keys: Tensor


class Forest(NamedTuple):
    trunks: list[Trunk]
    tiling: Tiling  # of the keys that are in no trunk


def plan_forest(branches: Sequence[Branch], group: int, like: Tensor) -> Forest:
    trunks, rest, first_row = [], list[Branch](), 0
    for family, length in _families(branches):
        rows = slice(first_row, first_row := first_row + sum(branch.new for branch in family))
        if like.is_cpu and (len(family) - 1) * length >= LEAST_SAVED:
            trunks.append(Trunk(rows, torch.from_numpy(family[0].path[:length])))
            rest += (Branch(path[length:], new) for path, new in family)
        else:
            rest += family
    return Forest(trunks, plan_tiles(rest, group, like))


def _families(branches: Sequence[Branch]) -> Iterator[tuple[list[Branch], int]]:
    """Neighbours, and the length of their trunk. One joins if more keys are then saved."""
    family, length = [branches[0]], len(branches[0].path) - branches[0].new
    for branch in branches[1:]:
        earlier = branch.path[: -branch.new]
        joint = shared_length(family[0].path[:length], earlier)
        if len(family) * joint > (len(family) - 1) * length:
            family.append(branch)
            length = joint
        else:
            yield family, length
            family, length = [branch], len(earlier)
    yield family, length


def attend_forest(forest: Forest, query: Tensor, pairs: Tensor, scale: float) -> Tensor:
    """[T, heads, D] in and out."""
    if not forest.trunks:
        return attend_tiles(forest.tiling, query, pairs, Scores(scale))

    def attend(queries: Tensor, keys: Tensor, bias: Tensor | None) -> tuple[Tensor, Tensor]:
        inputs = folded(queries, pairs.index_select(0, keys), 1 if bias is None else len(bias))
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
