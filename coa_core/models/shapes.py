"""The sizes of a model that decide its memory, read from its config without any weights."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from transformers import AutoModelForCausalLM

from coa_core.models.architectures import lora_targets
from coa_core.models.folders import base_of
from coa_core.models.loading import load_config, reading

GIB = 2**30


@dataclass(frozen=True)
class Shape:
    weights: int
    embeddings: int  # how many of the weights are in the embedding and the head
    bits: int | None  # bits per weight, if the model is published in a quantised form
    layers: int
    width: int
    heads: int
    kv_heads: int
    kv_values: int  # KV cache values per token, over all layers
    linear_widths: int  # summed input and output widths of linear layers: LoRA weights per rank

    def weight_bytes(self, itemsize: float) -> float:
        inner = self.bits / 8 if self.bits else itemsize
        return itemsize * self.embeddings + inner * (self.weights - self.embeddings)


@cache
def shape_of(source: str) -> Shape:
    config = load_config(base_of(source))
    with reading(source), torch.device("meta"):
        model = AutoModelForCausalLM.from_config(config)
    text = config.get_text_config()
    heads, layers = getattr(text, "num_attention_heads", 1), text.num_hidden_layers
    linears = {name: model.get_submodule(name).weight.shape for name in lora_targets(model)}
    kv = sum(size[0] for name, size in linears.items() if name.endswith((".k_proj", ".v_proj")))
    ends = {model.get_input_embeddings().weight, model.get_output_embeddings().weight}
    return Shape(
        weights=model.num_parameters(),
        embeddings=sum(weight.numel() for weight in ends),
        bits=_bits(getattr(config, "quantization_config", None)),
        layers=layers,
        width=text.hidden_size,
        heads=heads,
        kv_heads=vars(text).get("num_key_value_heads") or heads,  # Gemma 4 hides it by layer
        kv_values=kv or 2 * layers * text.hidden_size,
        linear_widths=sum(map(sum, linears.values())),
    )


def _bits(quantisation: dict[str, Any] | None) -> int | None:
    if not quantisation:
        return None
    four = quantisation.get("load_in_4bit") or "4" in quantisation.get("quant_method", "")
    return quantisation.get("bits") or (4 if four else 8)
