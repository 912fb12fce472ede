"""Block-sparse attention over a prefix tree, from ordinary dense kernels.

Queries are cut into tiles, and a tile reads only the keys that its own tokens descend from.
Branches with a long common prefix share a tile, which fetches that prefix once. Tiles of a like
shape are padded and run as one batch.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from coa_core.models.kernels.attention import Scores


class Branch(NamedTuple):
    path: np.ndarray  # the key index of every token from the root on
    new: int  # how many of its last tokens are queries


class _Costs(NamedTuple):
    """A device's cost model for tiling, in units of one query against one key."""

    call: int
    tile: int
    fetch: int  # of one key
    max_queries: int  # in a piece of one branch
    max_keys: int  # in a batch, so that what was fetched is still in cache when it is used


_CPU, _GPU = _Costs(2500, 200, 8, 128, 512), _Costs(300_000, 2000, 32, 1024, 1 << 17)


class _Tile(NamedTuple):
    rows: np.ndarray  # [Q]
    keys: np.ndarray  # [K]
    visible: np.ndarray  # [Q, K]


class Batch(NamedTuple):
    rows: Tensor  # [B * Q]
    keys: Tensor  # [B * K]
    bias: Tensor  # [B, 1, Q * heads a kv head, K], 0 or -inf


class Tiling(NamedTuple):
    batches: list[Batch]
    places: Tensor  # where each query's output lies among those of the batches


def shared_length(a: np.ndarray, b: np.ndarray) -> int:
    length = min(len(a), len(b))
    differ = np.flatnonzero(a[:length] != b[:length])
    return int(differ[0]) if len(differ) else length


def plan_tiles(
    branches: Sequence[Branch], group: int, like: Tensor, window: int | None = None
) -> Tiling:
    """Plans tiles for the branches' new tokens, in order. Sort branches by shared prefix.

    `group` is the number of heads on one kv head.
    """
    costs = _CPU if like.device.type == "cpu" else _GPU
    tiles, first_row = [], 0
    for bundle in _bundles(branches, costs, window):
        tiles.append(_tile(bundle, first_row, window))
        first_row += len(tiles[-1].rows)
    batches = [_padded(alike, group, like) for alike in _batch_tiles(tiles, costs)]
    rows = torch.cat([batch.rows for batch in batches]).cpu().numpy()
    return Tiling(batches, torch.from_numpy(np.unique(rows, return_index=True)[1]).to(like.device))


def pair(key: Tensor, value: Tensor) -> Tensor:
    """Stacks keys and values as [T, 2, kv heads, D], so that one gather fetches both."""
    return torch.stack((key[0].transpose(0, 1), value[0].transpose(0, 1)), dim=1)


class Tiled:
    """Attention for every layer of one forward pass. Layers that are alike share their tiles."""

    def __init__(self, branches: Sequence[Branch]) -> None:
        self._branches = branches
        self._tilings: dict[tuple[int, int | None], Tiling] = {}

    def __call__(self, query: Tensor, pairs: Tensor, scores: Scores) -> Tensor:
        """Maps a query [1, heads, T, D] to an output [1, T, heads, D], as in transformers."""
        query = query[0].transpose(0, 1)
        return attend_tiles(self.tiling(query, pairs, scores.window), query, pairs, scores)[None]

    def tiling(self, query: Tensor, pairs: Tensor, window: int | None) -> Tiling:
        group = query.shape[1] // pairs.shape[2]
        if (group, window) not in self._tilings:
            self._tilings[group, window] = plan_tiles(self._branches, group, query, window)
        return self._tilings[group, window]


def attend_tiles(tiling: Tiling, query: Tensor, pairs: Tensor, scores: Scores) -> Tensor:
    """Returns attention over the tiles. The query and the result are [T, heads, D]."""
    outputs = []
    for rows, keys, bias in tiling.batches:
        inputs = folded(query.index_select(0, rows), pairs.index_select(0, keys), len(bias))
        if scores.softcap is None and scores.sinks is None:
            output = scaled_dot_product_attention(*inputs, bias, scale=scores.scale)
        else:
            output = _eager_attention(*inputs, bias, scores)
        outputs.append(unfolded(output, query.shape[1]))
    return (torch.cat(outputs) if len(outputs) > 1 else outputs[0]).index_select(0, tiling.places)


def folded(query: Tensor, pairs: Tensor, tiles: int) -> tuple[Tensor, Tensor, Tensor]:
    """Returns queries, keys and values as [tiles, kv heads, length, D]. Heads that share a kv head
    count as further queries, so no key is repeated."""
    (_, heads, width), kv_heads = query.shape, pairs.shape[2]
    query = query.reshape(tiles, -1, kv_heads, heads // kv_heads, width)
    pairs = pairs.view(tiles, -1, 2, kv_heads, width).to(query.dtype)
    key, value = pairs.permute(2, 0, 3, 1, 4).unbind()
    return query.transpose(1, 2).flatten(2, 3), key, value


def unfolded(output: Tensor, heads: int) -> Tensor:
    _, kv_heads, _, width = output.shape
    return output.unflatten(2, (-1, heads // kv_heads)).transpose(1, 2).reshape(-1, heads, width)


def _bundles(branches: Sequence[Branch], costs: _Costs, window: int | None) -> list[list[Branch]]:
    """Groups adjacent pieces of branches wherever one tile is cheaper than two."""
    bundles: list[list[Branch]] = []
    keys = queries = 0
    for piece in _pieces(branches, costs.max_queries, window):
        if bundles:
            joint = keys + len(piece.path) - shared_length(bundles[-1][-1].path, piece.path)
            apart = keys * (costs.fetch + queries) + len(piece.path) * (costs.fetch + piece.new)
            if joint * (costs.fetch + queries + piece.new) <= apart + costs.tile:
                bundles[-1].append(piece)
                keys, queries = joint, queries + piece.new
                continue
        bundles.append([piece])
        keys, queries = len(piece.path), piece.new
    return bundles


def _pieces(branches: Sequence[Branch], most: int, window: int | None) -> Iterator[Branch]:
    for path, new in branches:
        for start in range(len(path) - new, len(path), most):
            oldest = max(0, start - window + 1) if window else 0
            yield Branch(path[oldest : start + most], min(most, len(path) - start))


def _tile(bundle: list[Branch], first_row: int, window: int | None) -> _Tile:
    keys = np.unique(np.concatenate([branch.path for branch in bundle]))
    visible = np.zeros((sum(branch.new for branch in bundle), len(keys)), dtype=bool)
    row = 0
    for path, new in bundle:
        causal = np.tri(new, len(path), len(path) - new, bool)
        if window:
            causal &= ~np.tri(new, len(path), len(path) - new - window, bool)
        visible[row : row + new, np.searchsorted(keys, path)] = causal
        row += new
    return _Tile(np.arange(first_row, first_row + row), keys, visible)


def _batch_tiles(tiles: list[_Tile], costs: _Costs) -> Iterator[list[_Tile]]:
    """Groups tiles into batches wherever the padding costs less than another kernel call."""

    def cost(some: list[_Tile]) -> int:
        queries, keys = _shape(some)
        return len(some) * keys * (costs.fetch + queries)

    batch: list[_Tile] = []
    for tile in sorted(tiles, key=lambda tile: tile.visible.shape):
        joint = [*batch, tile]
        full = len(joint) * _shape(joint)[1] > costs.max_keys
        if batch and (full or cost(joint) > cost(batch) + cost([tile]) + costs.call):
            yield batch
            joint = [tile]
        batch = joint
    yield batch


def _shape(tiles: list[_Tile]) -> tuple[int, int]:
    return max(len(tile.rows) for tile in tiles), max(len(tile.keys) for tile in tiles)


def _padded(tiles: list[_Tile], group: int, like: Tensor) -> Batch:
    """Pads tiles to one shape by repeating the last query and, masked, the last key."""
    queries, keys = _shape(tiles)
    rows, slots = np.empty((len(tiles), queries), int), np.empty((len(tiles), keys), int)
    bias = np.full((len(tiles), 1, queries, keys), -np.inf, dtype=np.float32)
    for number, tile in enumerate(tiles):
        own = np.arange(queries).clip(max=len(tile.rows) - 1)
        rows[number] = tile.rows[own]
        slots[number] = tile.keys.take(np.arange(keys), mode="clip")
        bias[number, 0, :, : len(tile.keys)][tile.visible[own]] = 0
    indices = (torch.from_numpy(index).flatten().to(like.device) for index in (rows, slots))
    return Batch(
        next(indices), next(indices), torch.from_numpy(bias).to(like).repeat_interleave(group, 2)
    )


def _eager_attention(
    query: Tensor, key: Tensor, value: Tensor, bias: Tensor, scores: Scores
) -> Tensor:
    """Computes attention explicitly, as no fused torch kernel has soft caps or sinks."""
    logits = (query @ key.mT).float() * scores.scale
    if scores.softcap:
        logits = scores.softcap * torch.tanh(logits / scores.softcap)
    logits = logits + bias
    weights = logits.softmax(-1)
    if scores.sinks is not None:
        sinks = scores.sinks.view(key.shape[1], -1)
        sinks = sinks.repeat(1, query.shape[2] // sinks.shape[1])
        weights = weights * (logits.logsumexp(-1) - sinks).sigmoid()[..., None]
    return weights.to(value.dtype) @ value
