"""Running a transformers model on a flat list of tokens that form a prefix tree.

The model sees one long sequence with explicit positions. Attention is the only place where tokens
meet, so replacing it is all that the tree needs.
"""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from transformers import AttentionInterface

# (layer, query [1, heads, T, D], key and value [1, kv heads, T, D], scale) -> [1, T, heads, D]
Attend = Callable[[int, Tensor, Tensor, Tensor, float], Tensor]

_TREE_MODELS = ("llama", "mistral", "qwen2", "qwen3", "smollm3")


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
