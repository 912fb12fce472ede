"""Faster matrix products on CPUs, for frozen weights that were published in 16 bits.

FBGEMM keeps them in 16 bits, laid out once for its kernel, widens them in registers and computes
in float32. Decoding, which waits for memory, reads half as much; no call repacks the weights.
A `rounded` product is oneDNN's in bfloat16, twice as fast on a CPU that has instructions for it.
"""

import hashlib
import warnings
from collections.abc import Callable
from functools import partial
from weakref import WeakValueDictionary

import torch
from torch import Tensor

Product = Callable[[Tensor], Tensor]
_HALF_STEP = 2**-25  # of float16 near zero, the only place where it is coarser than bfloat16
USUAL_ROWS = 64  # a hint for the layout; any number of rows works
_NEAR, _PAIRS_AT_ONCE = 6.0, 4096
_in_use: WeakValueDictionary[bytes, Product] = WeakValueDictionary()


def on_x86() -> bool:
    return torch.backends.quantized.engine in ("x86", "fbgemm")


def can_pack(weight: Tensor) -> bool:
    """Returns whether this is a CPU weight that fits float16. Fully tuned weights do not."""
    return (
        weight.device.type == "cpu"
        and weight.dtype == torch.float32
        and on_x86()
        and bool(weight.half().float().sub_(weight).abs_().max() <= _HALF_STEP)
    )


def packed(weight: Tensor, bias: Tensor | None = None, rounded: bool = False) -> Product:
    """Returns x ↦ x Wᵀ + b, outside autograd. Equal weights share one packed copy."""
    weight = weight.detach().contiguous()
    digest = hashlib.sha256(repr((weight.shape, rounded, bias is None or bias.tolist())).encode())
    digest.update(weight.numpy().data)
    if known := _in_use.get(digest.digest()):
        return known
    product = _in_use[digest.digest()] = (_in_bfloat16 if rounded else _in_float32)(weight, bias)
    return product


def output_layer(weight: Tensor, bias: Tensor | None, rounded: bool) -> Product:
    """Returns the LM head's product. With `rounded`, logits near a row's largest are redone in
    float32, since bfloat16 would leave the likely tokens' probabilities a tenth off."""
    if not rounded or bias is not None:
        return packed(weight, bias)
    product, weight = packed(weight, None, True), weight.detach()

    def logits(x: Tensor) -> Tensor:
        y = product(x := x.reshape(-1, x.shape[-1]))
        near = (y > y.amax(1, keepdim=True) - _NEAR).nonzero()
        for rows, tokens in (part.T for part in near.split(_PAIRS_AT_ONCE)):
            y[rows, tokens] = weight[tokens].mul_(x[rows]).sum(1)
        return y

    return lambda x: logits(x).view(*x.shape[:-1], -1)


def plain(weight: Tensor, bias: Tensor | None) -> Product:
    """Returns the product for unpackable weights. On AMD, oneDNN is twice as fast as MKL."""
    if not (weight.is_cpu and weight.dtype == torch.float32 and on_x86()):
        return partial(torch.nn.functional.linear, weight=weight, bias=bias)
    prepared = torch.ops.mkldnn._reorder_linear_weight(weight, USUAL_ROWS)
    kernel = torch.ops.mkldnn._linear_pointwise.default
    return lambda x: kernel(x, prepared, bias, "none", [], "")


def _in_float32(weight: Tensor, bias: Tensor | None) -> Product:
    with warnings.catch_warnings(action="ignore"):
        prepared = torch.ops.quantized.linear_prepack_fp16(weight, bias)
    kernel = torch.ops.quantized.linear_dynamic_fp16.default
    return lambda x: kernel(x, prepared)


def _in_bfloat16(weight: Tensor, bias: Tensor | None) -> Product:
    prepared = torch.ops.mkldnn._reorder_linear_weight(weight.bfloat16(), USUAL_ROWS)
    kernel = torch.ops.mkldnn._linear_pointwise.default
    offset = None if bias is None else bias.detach().bfloat16()
    return lambda x: kernel(x.bfloat16(), prepared, offset, "none", [], "").float()
