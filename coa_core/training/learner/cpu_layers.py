"""LoRA training on a CPU: the same arithmetic, in fewer passes and less memory."""

from functools import partial
from typing import Any

import torch
from peft.tuners.lora import Linear as LoraLinear
from torch import Tensor, nn

from coa_core.models.architectures import is_llama_like, why_no_tree
from coa_core.models.kernels.matmul import Product, can_pack, packed


class _Frozen(torch.autograd.Function):
    """x Wᵀ + scale · x Aᵀ Bᵀ. The adapter's share is added in place, which spares three passes.

    With a `gate`, the input is silu(gate) × x. That is the widest activation, and is not kept.
    """

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        gate: Tensor | None,
        down: Tensor | None,
        up: Tensor | None,
        scale: float,
        products: tuple[Product, Product],
    ) -> Tensor:
        ctx.scale, ctx.transposed = scale, products[1]
        inputs = x if gate is None else nn.functional.silu(gate).mul_(x)
        y, low = products[0](inputs), None
        if down is not None and up is not None:
            low = (inputs.flatten(0, -2) @ down.T).mul_(scale)
            y.flatten(0, -2).addmm_(low, up.T)
        ctx.save_for_backward(x, gate, low, down, up)
        return y

    @staticmethod
    def backward(ctx: Any, d_y: Tensor) -> tuple[Tensor | None, ...]:
        x, gate, low, down, up = ctx.saved_tensors
        d_y = d_y.contiguous()
        d_x, d_gate, d_down, d_up = ctx.transposed(d_y), None, None, None
        opened = None if gate is None else nn.functional.silu(gate)
        if low is not None:
            d_rows = d_y.flatten(0, -2)
            d_low = (d_rows @ up).mul_(ctx.scale)
            d_x.flatten(0, -2).addmm_(d_low, down)
            d_down = d_low.T @ (x if opened is None else opened * x).flatten(0, -2)
            d_up = (low.T @ d_rows).T.contiguous()
        if opened is not None:
            d_x, d_gate = opened.mul_(d_x), torch.ops.aten.silu_backward(d_x.mul_(x), gate)
        return d_x, d_gate, d_down, d_up, None, None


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


def _normed(norm: Any, x: Tensor) -> Tensor:
    return _Norm.apply(x, norm.weight, norm.variance_epsilon)


def _gated(mlp: Any, x: Tensor) -> Tensor:
    return mlp.down_proj(mlp.up_proj(x), gate=mlp.gate_proj(x))


def _adapted(
    layer: Any, products: tuple[Product, Product], x: Tensor, gate: Tensor | None = None
) -> Tensor:
    down, up = layer.lora_A["default"].weight, layer.lora_B["default"].weight
    return _Frozen.apply(x, gate, down, up, layer.scaling["default"], products)


def _plain(products: tuple[Product, Product], x: Tensor) -> Tensor:
    return _Frozen.apply(x, None, None, None, 0.0, products)


def _products(linear: Any, rounded: bool = False) -> tuple[Product, Product] | None:
    if not isinstance(linear, nn.Linear) or linear.weight.requires_grad:
        return None
    if not can_pack(weight := linear.weight):
        return None
    return packed(weight, linear.bias, rounded), packed(weight.T, None, rounded)


def _takes_gate(module: Any) -> bool:
    return hasattr(module, "down_proj") and isinstance(module.down_proj.forward, partial)


def speed_up(model: Any, rounded: bool) -> None:
    """Packed weights replace the dense ones. Adapters stay PEFT's, and are saved as ever."""
    if why_no_tree(model.config):  # its layers may read each other's weights
        return
    for layer in model.modules():
        plain_lora = isinstance(layer, LoraLinear) and not layer.lora_variant
        if plain_lora and (products := _products(layer.base_layer, rounded)):
            layer.forward = partial(_adapted, layer, products)
            layer.base_layer.weight.data = torch.empty(0)
    head = model.get_output_embeddings()
    if products := _products(head):
        head.forward = partial(_plain, products)
    if products and is_llama_like(model.config):
        for module in model.modules():
            if type(module).__name__.endswith("RMSNorm"):
                module.forward = partial(_normed, module)
            elif model.config.hidden_act == "silu" and _takes_gate(module):
                module.forward = partial(_gated, module)
