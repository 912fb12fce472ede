"""Faster matrix products on CPUs, for frozen weights that were published in 16 bits.

FBGEMM keeps them in 16 bits, laid out once for its kernel, widens them in registers and computes
in float32. Decoding, which waits for memory, reads half as much; no call repacks the weights.
oneDNN's product in bfloat16 is twice as fast on a CPU that has instructions for it.
"""

import warnings
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

Product = Callable[[Tensor], Tensor]
_HALF_STEP = 2**-25  # of float16 near zero, the only place where it is coarser than bfloat16
USUAL_ROWS = 64  # a hint for the layout; any number of rows works
CHUNK = 2**18  # weights that are worked on at once, few enough to stay in the cache


def on_x86() -> bool:
    return torch.backends.quantized.engine in ("x86", "fbgemm")


def can_pack(weight: Tensor) -> bool:
    """Returns whether this is a CPU weight that fits float16. Fully tuned weights do not."""
    return (
        weight.device.type == "cpu"
        and weight.dtype == torch.float32
        and on_x86()
        and all(
            part.half().float().sub_(part).abs_().max() <= _HALF_STEP
            for part in weight.detach().flatten().split(CHUNK)
        )
    )


def plain(weight: Tensor, bias: Tensor | None) -> Product:
    """Returns the product for unpackable weights. On AMD, oneDNN is twice as fast as MKL."""
    if not (weight.is_cpu and weight.dtype == torch.float32 and on_x86()):
        return partial(torch.nn.functional.linear, weight=weight, bias=bias)
    prepared = torch.ops.mkldnn._reorder_linear_weight(weight, USUAL_ROWS)
    kernel = torch.ops.mkldnn._linear_pointwise.default
    return lambda x: kernel(x, prepared, bias, "none", [], "")


def in_float32(weight: Tensor, bias: Tensor | None) -> Product:
    with warnings.catch_warnings(action="ignore"):
        prepared = torch.ops.quantized.linear_prepack_fp16(weight.contiguous(), bias)
    kernel = torch.ops.quantized.linear_dynamic_fp16.default
    return lambda x: kernel(x, prepared)


def in_bfloat16(weight: Tensor, bias: Tensor | None) -> Product:
    prepared = torch.ops.mkldnn._reorder_linear_weight(weight.bfloat16().contiguous(), USUAL_ROWS)
    kernel = torch.ops.mkldnn._linear_pointwise.default
    offset = None if bias is None else bias.detach().bfloat16()
    return lambda x: kernel(x.bfloat16(), prepared, offset, "none", [], "").float()
