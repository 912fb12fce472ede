"""Running a transformers model on a flat list of tokens that form a prefix tree.

The model sees one long sequence with explicit positions. Attention is the only place where tokens
meet, so replacing it is all that the tree needs.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor
from transformers import AttentionInterface


class Scores(NamedTuple):
    """A layer's options for computing attention scores."""

    scale: float
    window: int | None = None  # a query sees this many positions, its own included
    softcap: float | None = None
    sinks: Tensor | None = None  # [heads], the score of a further key that has no value


# (layer, query [1, heads, T, D], key and value [1, kv heads, T, D], scores) -> [1, T, heads, D]
Attend = Callable[[int, Tensor, Tensor, Tensor, Scores], Tensor]


def use_tree_attention(model: Any) -> None:
    """Makes the model's forward pass take an `attend` keyword, which is an `Attend`."""

    def delegate(
        module: Any, query: Tensor, key: Tensor, value: Tensor, mask: None, **extra: Any
    ) -> tuple[Tensor, None]:
        scores = Scores(extra["scaling"], *map(extra.get, ("sliding_window", "softcap", "s_aux")))
        return extra["attend"](module.layer_idx, query, key, value, scores), None

    AttentionInterface.register("prefix_tree", delegate)
    model.set_attn_implementation("prefix_tree")
