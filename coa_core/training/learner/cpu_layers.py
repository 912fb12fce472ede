"""LoRA training on a CPU: the same arithmetic, in fewer passes and less memory."""

from functools import partial
from typing import Any

import torch
from peft.tuners.lora import Linear as LoraLinear
from torch import Tensor, nn

from coa_core.models.attention import why_no_tree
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


class _Norm(torch.autograd.Function):
    """RMS norm with a frozen gain, in a third of autograd's passes."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, gain: Tensor, epsilon: float) -> Tensor:
        length = torch.linalg.vector_norm(x, dim=-1, keepdim=True)
        inverse = length.square_().div_(x.shape[-1]).add_(epsilon).rsqrt_()
        ctx.save_for_backward(x, gain, inverse)
        return (x * inverse).mul_(gain)

    @staticmethod
    def backward(ctx: Any, d_y: Tensor) -> tuple[Tensor, None, None]:
        x, gain, inverse = ctx.saved_tensors
        d_unit = d_y * gain
        along = (d_unit * x).mean(-1, keepdim=True) * inverse.square()
        return d_unit.addcmul_(x, along, value=-1).mul_(inverse), None, None


class _Gate(torch.autograd.Function):
    """silu(gate) × up, without keeping silu(gate)."""

    @staticmethod
    def forward(ctx: Any, gate: Tensor, up: Tensor) -> Tensor:
        ctx.save_for_backward(gate, up)
        return nn.functional.silu(gate).mul_(up)

    @staticmethod
    def backward(ctx: Any, d_y: Tensor) -> tuple[Tensor, Tensor]:
        gate, up = ctx.saved_tensors
        return torch.ops.aten.silu_backward(d_y * up, gate), nn.functional.silu(gate).mul_(d_y)


def _normed(norm: Any, x: Tensor) -> Tensor:
    return _Norm.apply(x, norm.weight, norm.variance_epsilon)


def _gated(mlp: Any, x: Tensor) -> Tensor:
    return mlp.down_proj(_Gate.apply(mlp.gate_proj(x), mlp.up_proj(x)))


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
    """Packed weights replace the dense ones. Adapters stay PEFT's, and are saved as ever."""
    for layer in model.modules():
        plain_lora = isinstance(layer, LoraLinear) and not layer.lora_variant
        if plain_lora and (products := _products(layer.base_layer)):
            layer.forward = partial(_adapted, layer, products)
            layer.base_layer.weight.data = torch.empty(0)
    head = model.get_output_embeddings()
    if products := _products(head):
        head.forward = partial(_plain, products)
    if products and why_no_tree(model.config) is None:  # so these layers are Llama's
        for module in model.modules():
            if type(module).__name__.endswith("RMSNorm"):
                module.forward = partial(_normed, module)
            elif type(module).__name__.endswith("MLP") and model.config.hidden_act == "silu":
                module.forward = partial(_gated, module)
