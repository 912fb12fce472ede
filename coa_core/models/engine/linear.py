"""Linear layers for sampling: several LoRA adapters in one batch."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from coa_core.models.folders import adapter_config
from coa_core.models.kernels.frozen import Frozen, Precision
from coa_core.models.kernels.int8 import Int8Linear
from coa_core.models.kernels.matmul import Product, can_pack, plain
from coa_core.system.errors import UserError

Spans = Sequence[tuple[str, slice]]  # which rows of the batch belong to which adapter
Adapter = dict[str, tuple[Tensor, Tensor]]  # layer name -> [in, rank], [rank, out]


class Projection:
    """Applies the named linear layers, which all read the same input, as a single layer."""

    def __init__(
        self, model: nn.Module, *names: str, precision: Precision = "float32", fused: bool = False
    ) -> None:
        """`fused` joins the weights: faster for narrow layers, but not shared with a learner."""
        linears: list[Any] = [model.get_submodule(name) for name in names]
        self._widths = {name: n.out_features for name, n in zip(names, linears, strict=True)}
        self._products = _products(linears, precision, fused)
        self._adapters: Adapter = {}
        for name in names:  # Drop the dense weights, which would stay beside the packed ones.
            model.set_submodule(name, nn.Identity())

    def load_adapter(self, name: str, weights: Adapter) -> None:
        self._adapters.pop(name, None)
        if found := [weights[layer] for layer in self._widths if layer in weights]:
            ups = (
                weights[layer][1] if layer in weights else found[0][1].new_empty(0, width)
                for layer, width in self._widths.items()
            )
            self._adapters[name] = torch.cat([d for d, _ in found], 1), torch.block_diag(*ups)

    def __call__(self, x: Tensor, spans: Spans = ()) -> Tensor:
        parts = self._products(x)
        y = torch.cat(parts, 1) if len(parts) > 1 else parts[0]
        for name, rows in spans:
            if name in self._adapters:
                down, up = self._adapters[name]
                inputs, outputs = (x[rows], y[rows]) if len(spans) > 1 else (x, y)
                outputs.addmm_(inputs.mm(down), up)
        return y

    def halves(self, x: Tensor, spans: Spans) -> Sequence[Tensor]:
        """Returns the gate and up projections, concatenating them only for an adapter."""
        if len(self._widths) == 1 or any(name in self._adapters for name, _ in spans):
            return self(x, spans).chunk(2, 1)
        return self._products(x)


def read_adapter(folder: Path, like: Tensor) -> Adapter:
    """Reads a PEFT folder, and folds the LoRA scale into each layer's second matrix."""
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


def _products(
    linears: list[Any], precision: Precision, fused: bool
) -> Callable[[Tensor], list[Tensor]]:
    def in_int8(layers: list[Int8Linear], x: Tensor) -> list[Tensor]:
        shared = layers[0].rounded(x)
        return [layer.multiply(shared) for layer in layers]

    if isinstance(linears[0], Int8Linear):
        return partial(in_int8, linears)
    groups = [linears] if fused else [[each] for each in linears]
    products = [_product(group, precision) for group in groups]
    return lambda x: [product(x) for product in products]


def _product(linears: list[Any], precision: Precision) -> Product:
    weight, bias = linears[0].weight.detach(), linears[0].bias
    if len(linears) > 1:
        weight = torch.cat([each.weight.detach() for each in linears])
        bias = None if bias is None else torch.cat([each.bias for each in linears])
    return Frozen(weight, bias, precision).forward() if can_pack(weight) else plain(weight, bias)
