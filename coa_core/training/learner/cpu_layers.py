"""LoRA training on a CPU: the same arithmetic, in fewer passes and less memory."""

from functools import partial
from typing import Any

import torch
from peft.tuners.lora import Linear as LoraLinear
from torch import Tensor, nn

from coa_core.models.architectures import is_llama_like, why_no_tree
from coa_core.models.kernels.frozen import Frozen, Precision
from coa_core.models.kernels.matmul import Product, can_pack

_HEAD_ROWS = 128
_NEGLIGIBLE = -60.0  # A smaller log-probability would give denormal numbers, which are slow.


def speed_up(model: Any, precision: Precision) -> None:
    """Replaces dense frozen weights by packed ones. Adapters stay PEFT's, and save as usual."""
    if why_no_tree(model.config):  # its layers may read each other's weights
        return
    for layer in model.modules():
        plain_lora = isinstance(layer, LoraLinear) and not layer.lora_variant
        if plain_lora and _is_packable(base := layer.base_layer):
            frozen = Frozen(base.weight, base.bias, precision)
            layer.forward = partial(_adapted, layer, (frozen.forward(), frozen.backward()))
            layer.base_layer.weight.data = torch.empty(0)
    head = model.get_output_embeddings()
    if not _is_packable(head):
        return
    frozen = Frozen(head.weight, head.bias, precision)
    products = frozen.logits(), frozen.backward()
    head.forward = partial(_plain, products)
    if is_llama_like(model.config):
        model.get_decoder().rounds_attention = precision == "bfloat16"
        head.products, head.target_logprobs = products, partial(_target_logprobs, head)
        for module in model.modules():
            if type(module).__name__.endswith("RMSNorm"):
                module.forward = partial(_normed, module)
            elif model.config.hidden_act == "silu" and _takes_gate(module, "down_proj"):
                module.forward = partial(_gated, module)
            elif model.config.hidden_act == "silu" and _takes_gate(module, "output_linear"):
                module.forward = partial(_gated_in_one, module)


class _Adapted(torch.autograd.Function):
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
    """Computes RMS norm with a frozen gain, in a third of autograd's passes."""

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


class _TargetLogprobs(torch.autograd.Function):
    """log_softmax(hidden Wᵀ / T)[rows, tokens] for a frozen head, with no logits kept or redone.

    A token's gradient is W[token] − E[W], and the forward pass takes that mean while it has the
    probabilities. The likeliest token's share is added exactly, so that a token which is all but
    certain has all but no gradient, however the product rounds.
    """

    @staticmethod
    def forward(
        ctx: Any, hidden: Tensor, rows: Tensor, tokens: Tensor, temperature: float, head: Any
    ) -> Tensor:
        product, transposed = head.products
        picked, means = hidden.new_empty(len(rows)), []
        for chunk, states in enumerate(hidden.split(_HEAD_ROWS)):
            logits, mine = product(states / temperature), rows // _HEAD_ROWS == chunk
            logprobs = torch.log_softmax(logits, -1, out=logits)
            picked[mine] = logprobs[rows[mine] % _HEAD_ROWS, tokens[mine]]
            if ctx.needs_input_grad[0]:
                most, likeliest = logprobs.max(-1, keepdim=True)
                others = logprobs.clamp_(min=_NEGLIGIBLE).exp_().scatter_(1, likeliest, 0)
                means.append(transposed(others).addcmul_(head.weight[likeliest[:, 0]], most.exp()))
        ctx.save_for_backward(rows, tokens, head.weight, *means)
        ctx.temperature = temperature
        return picked

    @staticmethod
    def backward(ctx: Any, d_picked: Tensor) -> tuple[Tensor | None, ...]:
        rows, tokens, weight, *means = ctx.saved_tensors
        mean = torch.cat(means)
        each = (weight[tokens] - mean[rows]).mul_(d_picked[:, None] / ctx.temperature)
        return torch.zeros_like(mean).index_add_(0, rows, each), None, None, None, None


def _normed(norm: Any, x: Tensor) -> Tensor:
    return _Norm.apply(x, norm.weight, norm.variance_epsilon)


def _gated(mlp: Any, x: Tensor) -> Tensor:
    return mlp.down_proj(mlp.up_proj(x), gate=mlp.gate_proj(x))


def _gated_in_one(mlp: Any, x: Tensor) -> Tensor:
    gate, up = mlp.input_linear(x).chunk(2, -1)
    return mlp.output_linear(up, gate=gate)


def _adapted(
    layer: Any, products: tuple[Product, Product], x: Tensor, gate: Tensor | None = None
) -> Tensor:
    down, up = layer.lora_A["default"].weight, layer.lora_B["default"].weight
    return _Adapted.apply(x, gate, down, up, layer.scaling["default"], products)


def _target_logprobs(
    head: Any, hidden: Tensor, rows: Tensor, tokens: Tensor, temperature: float
) -> Tensor:
    return _TargetLogprobs.apply(hidden, rows, tokens, temperature, head)


def _plain(products: tuple[Product, Product], x: Tensor) -> Tensor:
    return _Adapted.apply(x, None, None, None, 0.0, products)


def _is_packable(linear: Any) -> bool:
    frozen = isinstance(linear, nn.Linear) and not linear.weight.requires_grad
    return frozen and can_pack(linear.weight)


def _takes_gate(module: Any, last: str) -> bool:
    return hasattr(module, last) and isinstance(getattr(module, last).forward, partial)
