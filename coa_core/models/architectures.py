"""What sets one causal model of transformers apart from another, for sampler and learner."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers.modeling_outputs import BaseModelOutputWithPast
from transformers.pytorch_utils import Conv1D

_LLAMA_LIKE = ("llama", "mistral", "qwen2", "qwen3", "smollm3")
# In these, tokens meet only in attention, whose every option the model passes on.
_TREE_MODELS = (
    *_LLAMA_LIKE,
    *("gemma2", "gemma3_text", "gemma4_text", "gpt_oss", "mixtral", "phi3", "qwen3_moe"),
)


def why_no_tree(config: Any) -> str | None:
    """Why this architecture cannot run as a prefix tree, or None if it can."""
    config = config.get_text_config()
    if config.model_type not in _TREE_MODELS:
        return f"its architecture, {config.model_type}, may pass state between sequences"
    rope = config.rope_parameters
    kinds = [each for each in rope.values() if isinstance(each, dict)] or [rope]
    if any(each.get("rope_type") in ("dynamic", "longrope") for each in kinds):
        return "its position encoding changes with the length of the batch"
    return None


def is_llama_like(config: Any) -> bool:
    """Whether our own layers may stand in for the model's."""
    windowed = config.model_type in _LLAMA_LIKE and getattr(config, "sliding_window", None)
    return config.model_type in _LLAMA_LIKE and not windowed and not why_no_tree(config)


def lora_targets(model: Any) -> list[str]:
    """The text decoder's linear layers. Vision towers, routers and stacked experts stay frozen."""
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


class _DecoderOutput(BaseModelOutputWithPast):
    def __getattr__(self, name: str) -> None:
        """Models pass on further fields of their decoder's output, each under its own name."""
        if name.startswith("_"):
            raise AttributeError(name)


def logits_of(model: Any, hidden: Tensor) -> Tensor:
    """[N, width] to [N, vocab], with whatever cap or scale the model puts around its head.

    Only the model's forward pass knows those, so it is run with its decoder's output given.
    """
    if is_llama_like(model.config):
        return model.get_output_embeddings()(hidden)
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
