"""LoRA on a CPU: packed products through the frozen weights, forward and backward."""

from functools import partial
from typing import Any

import torch
from peft.tuners.lora import Linear as LoraLinear
from torch import Tensor, nn

from coa_core.models.products import Product, can_pack, packed


class _Frozen(torch.autograd.Function):
    """x Wᵀ + scale · x Aᵀ Bᵀ. The adapter's share is added in place, which spares three passes."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        down: Tensor | None,
        up: Tensor | None,
        scale: float,
        products: tuple[Product, Product],
    ) -> Tensor:
        ctx.scale, ctx.transposed = scale, products[1]
        y = products[0](x)
        if down is not None and up is not None:
            rows = x.flatten(0, -2)
            low = (rows @ down.T).mul_(scale)
            y.flatten(0, -2).addmm_(low, up.T)
            ctx.save_for_backward(rows, low, down, up)
        return y

    @staticmethod
    def backward(ctx: Any, d_y: Tensor) -> tuple[Tensor | None, ...]:
        d_y = d_y.contiguous()
        d_x = ctx.transposed(d_y)
        if not (saved := ctx.saved_tensors):
            return d_x, None, None, None, None
        rows, low, down, up = saved
        d_rows = d_y.flatten(0, -2)
        d_low = (d_rows @ up).mul_(ctx.scale)
        d_x.flatten(0, -2).addmm_(d_low, down)
        return d_x, d_low.T @ rows, (low.T @ d_rows).T.contiguous(), None, None


def _adapted(layer: Any, products: tuple[Product, Product], x: Tensor) -> Tensor:
    down, up = layer.lora_A["default"].weight, layer.lora_B["default"].weight
    return _Frozen.apply(x, down, up, layer.scaling["default"], products)


def _plain(products: tuple[Product, Product], x: Tensor) -> Tensor:
    return _Frozen.apply(x, None, None, 0.0, products)


def _products(linear: Any) -> tuple[Product, Product] | None:
    if not isinstance(linear, nn.Linear) or linear.weight.requires_grad:
        return None
    weight = linear.weight
    return (packed(weight, linear.bias), packed(weight.T)) if can_pack(weight) else None


def speed_up(model: Any) -> None:
    """The modules and their weights stay PEFT's, so saving and copying work as ever."""
    for layer in model.modules():
        plain_lora = isinstance(layer, LoraLinear) and not layer.lora_variant
        if plain_lora and (products := _products(layer.base_layer)):
            layer.forward = partial(_adapted, layer, products)
    head = model.get_output_embeddings()
    if products := _products(head):
        head.forward = partial(_plain, products)
