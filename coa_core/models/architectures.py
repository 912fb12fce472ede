"""Describes how transformers' causal models differ, for the sampler and the learner."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers.modeling_outputs import BaseModelOutputWithPast
from transformers.pytorch_utils import Conv1D

_GRANITES = ("granite", "granitemoehybrid")
_LLAMA_LIKE = ("llama", "mistral", "qwen2", "qwen3", "smollm3", *_GRANITES)
_ATTENTION_LAYERS = {"attention", "full_attention", "sliding_attention"}
# These pass on all their attention options. `layer_types` shows if tokens also mix elsewhere.
_TREE_MODELS = (
    *_LLAMA_LIKE,
    *("gemma2", "gemma3_text", "gemma4_text", "gpt_oss", "mixtral", "phi3", "qwen3_moe"),
)


def why_no_tree(config: Any) -> str | None:
    """Returns why this architecture cannot run as a prefix tree, or None if it can."""
    config = config.get_text_config()
    if others := set(getattr(config, "layer_types", None) or ()) - _ATTENTION_LAYERS:
        return f"its {min(others)} layers pass state between sequences"
    if config.model_type not in _TREE_MODELS:
        return f"its architecture, {config.model_type}, may pass state between sequences"
    rope = config.rope_parameters or {}
    kinds = [each for each in rope.values() if isinstance(each, dict)] or [rope]
    if any(each.get("rope_type") in ("dynamic", "longrope") for each in kinds):
        return "its position encoding changes with the length of the batch"
    return None


def is_llama_like(config: Any) -> bool:
    """Returns whether our own Llama layers can replace the model's."""
    if config.model_type not in _LLAMA_LIKE or why_no_tree(config):
        return False
    rotates = config.model_type != "granitemoehybrid" or config.position_embedding_type == "rope"
    unlike = getattr(config, "sliding_window", None) or getattr(config, "num_local_experts", 0)
    return rotates and not unlike


class Multipliers(NamedTuple):
    """Granite scales its embeddings, each layer's addition and its logits."""

    embedding: float = 1.0
    residual: float = 1.0
    logits: float = 1.0

    @classmethod
    def of(cls, config: Any) -> "Multipliers":
        if config.model_type not in _GRANITES:
            return cls()
        return cls(
            config.embedding_multiplier, config.residual_multiplier, 1 / config.logits_scaling
        )


def lora_targets(model: Any) -> list[str]:
    """Names the text decoder's linear layers, without vision towers, routers or stacked experts."""
    inside = set(model.get_decoder().modules()) - {model.get_output_embeddings()}
    mixers = [module for module in inside if "Mamba" in type(module).__name__]
    inside -= {getattr(mixer, "out_proj", None) for mixer in mixers}  # a kernel reads its weight
    return [
        name
        for name, module in model.named_modules()
        if module in inside
        and type(module) in (nn.Linear, Conv1D)
        and not {"router", "gate"} & set(name.split("."))
    ]


def logits_of(model: Any, hidden: Tensor) -> Tensor:
    """Maps hidden states [N, width] to logits [N, vocab], with the model's cap or scale.

    Only the model's forward pass knows those, so it is run with its decoder's output given.
    """
    if is_llama_like(model.config):
        return model.get_output_embeddings()(hidden * Multipliers.of(model.config).logits)
    decoder = model.get_decoder()
    own = vars(decoder).pop("forward", None)
    decoder.forward = lambda *_, **__: _DecoderOutput(last_hidden_state=hidden[None])
    try:
        tokens = hidden.new_zeros(1, len(hidden), dtype=torch.long)
        return model(input_ids=tokens, use_cache=False).logits[0]
    finally:
        del decoder.forward
        if own:
            decoder.forward = own


class _DecoderOutput(BaseModelOutputWithPast):
    def __getattr__(self, name: str) -> None:
        """Models pass on further fields of their decoder's output, each under its own name."""
        if name.startswith("_"):
            raise AttributeError(name)
