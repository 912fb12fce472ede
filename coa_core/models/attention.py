"""Attention over a flat list of tokens that form a prefix tree, for sampler and learner alike.

The model sees one long sequence with explicit positions. Attention is the only place where tokens
meet, so replacing it is all that the tree needs. Tokens are cut into tiles, and a tile reads only
the keys that its own tokens descend from.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

# (layer, query [1, heads, T, D], key and value [1, kv heads, T, D], scale) -> [1, T, heads, D]
Attend = Callable[[int, Tensor, Tensor, Tensor, float], Tensor]

_TREE_MODELS = ("llama", "mistral", "qwen2", "qwen3")


def why_no_tree(config: Any) -> str | None:
    """Why this architecture cannot run as a prefix tree, or None if it can."""
    if config.model_type not in _TREE_MODELS:
        return f"its architecture, {config.model_type}, is not one of {', '.join(_TREE_MODELS)}"
    if getattr(config, "sliding_window", None):
        return "it has sliding-window attention"
    if config.rope_parameters.get("rope_type") in ("dynamic", "longrope"):
        return "its position encoding changes with the length of the batch"
    return None


def use_tree_attention(model: Any) -> None:
    """From now on the model's forward pass takes an `attend` keyword, an `Attend`."""

    def delegate(
        module: Any, query: Tensor, key: Tensor, value: Tensor, mask: None, **extra: Any
    ) -> tuple[Tensor, None]:
        return extra["attend"](module.layer_idx, query, key, value, extra["scaling"]), None

    AttentionInterface.register("prefix_tree", delegate)
    model.set_attn_implementation("prefix_tree")


class Branch(NamedTuple):
    path: np.ndarray  # the key index of every token from the root on
    new: int  # how many of its last tokens are queries


class Tile(NamedTuple):
    queries: int
    keys: Tensor  # [K]
    bias: Tensor  # [heads a kv head * queries, K], 0 or -inf


def shared_length(a: np.ndarray, b: np.ndarray) -> int:
    length = min(len(a), len(b))
    differ = np.flatnonzero(a[:length] != b[:length])
    return int(differ[0]) if len(differ) else length


def plan_tiles(branches: Sequence[Branch], config: Any, like: Tensor) -> list[Tile]:
    """Tiles over the branches' queries, in order. Neighbours should share the most."""
    group = config.num_attention_heads // config.num_key_value_heads
    # A tile costs about `launch + keys * (fetch + queries)`, in query-key pairs.
    most, launch, fetch = (128, 1500, 6) if like.device.type == "cpu" else (1024, 300_000, 32)
    bundles: list[list[Branch]] = []
    keys = queries = 0
    for piece in _pieces(branches, most):
        if bundles:
            joint = keys + len(piece.path) - shared_length(bundles[-1][-1].path, piece.path)
            apart = launch + keys * (fetch + queries) + len(piece.path) * (fetch + piece.new)
            if joint * (fetch + queries + piece.new) <= apart:
                bundles[-1].append(piece)
                keys, queries = joint, queries + piece.new
                continue
        bundles.append([piece])
        keys, queries = len(piece.path), piece.new
    return [_tile(bundle, group, like) for bundle in bundles]


def _pieces(branches: Sequence[Branch], most: int) -> Iterator[Branch]:
    for path, new in branches:
        for start in range(len(path) - new, len(path), most):
            yield Branch(path[: start + most], min(most, len(path) - start))


def _tile(bundle: list[Branch], group: int, like: Tensor) -> Tile:
    keys = np.unique(np.concatenate([branch.path for branch in bundle]))
    rows = []
    for path, new in bundle:
        visible = np.zeros((new, len(keys)), dtype=bool)
        visible[:, np.searchsorted(keys, path)] = np.tri(new, len(path), len(path) - new, bool)
        rows.append(visible)
    hidden = ~torch.from_numpy(np.concatenate(rows)).to(like.device).repeat(group, 1)
    bias = like.new_zeros(hidden.shape).masked_fill_(hidden, -torch.inf)
    return Tile(len(hidden) // group, torch.from_numpy(keys).to(like.device), bias)


def pair(key: Tensor, value: Tensor) -> Tensor:
    """[T, 2, kv heads, D]: a token's keys and values lie together, so one gather fetches both."""
    return torch.stack((key[0].transpose(0, 1), value[0].transpose(0, 1)), dim=1)


def attend_tiles(tiles: Sequence[Tile], query: Tensor, pairs: Tensor, scale: float) -> Tensor:
    _, heads, _, width = query.shape
    outputs = []
    for tile, part in zip(tiles, query.split([t.queries for t in tiles], dim=2), strict=True):
        key, value = pairs.index_select(0, tile.keys).permute(1, 2, 0, 3)[:, None].unbind()
        # Heads that share a kv head count as further queries, so keys are never repeated.
        folded = part.reshape(1, key.shape[1], -1, width)
        output = scaled_dot_product_attention(folded, key, value, tile.bias, scale=scale)
        outputs.append(output.reshape(1, heads, -1, width).transpose(1, 2))
    return torch.cat(outputs, dim=1)
