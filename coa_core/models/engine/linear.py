"""Linear layers for sampling: several LoRA adapters in one batch."""

import math
from functools import partial
from pathlib import Path

from safetensors.torch import load_file
from torch import Tensor, nn

from coa_core.errors import UserError
from coa_core.models.loading import adapter_config
from coa_core.models.products import can_pack, packed

Spans = list[tuple[str, slice]]  # which rows of the batch belong to which adapter


class ServingLinear(nn.Module):
    def __init__(self, linear: nn.Linear, spans: Spans) -> None:
        super().__init__()
        self.adapters: dict[str, tuple[Tensor, Tensor]] = {}  # [in, rank], [rank, out]
        self._spans = spans
        weight, bias = linear.weight.detach(), linear.bias
        ordinary = partial(nn.functional.linear, weight=weight, bias=bias)
        self._product = packed(weight, bias) if can_pack(weight) else ordinary

    def forward(self, x: Tensor) -> Tensor:
        y = self._product(x)
        for name, rows in self._spans:
            if name in self.adapters:
                down, up = self.adapters[name]
                y[0, rows].addmm_(x[0, rows] @ down, up)
        return y


def read_adapter(folder: Path, like: Tensor) -> dict[str, tuple[Tensor, Tensor]]:
    """A PEFT folder as layer name -> (down, up), with the scale folded into `up`."""
    config = adapter_config(folder) or {}
    weights = load_file(folder / "adapter_model.safetensors")
    plain = all(key.endswith((".lora_A.weight", ".lora_B.weight")) for key in weights)
    patterned = config.get("rank_pattern") or config.get("alpha_pattern")
    if not plain or patterned or any("lm_head" in key for key in weights):
        raise UserError(
            f"{folder} is not a plain LoRA adapter of one rank on the decoder's linear layers. "
            "Merge it into its base model, and name the merged folder."
        )
    rank = config["r"]
    scale = config["lora_alpha"] / (math.sqrt(rank) if config.get("use_rslora") else rank)
    layers = {key.rpartition(".lora_")[0] for key in weights}
    return {
        layer.removeprefix("base_model.model."): (
            weights[f"{layer}.lora_A.weight"].to(like, copy=True).T,
            (weights[f"{layer}.lora_B.weight"] * scale).to(like).T.contiguous(),
        )
        for layer in layers
    }
