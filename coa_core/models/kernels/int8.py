"""An int8 linear layer for CPUs, whose result for a token does not depend on its batch.

Weights are rounded by output channel and activations by token. A few input channels of a large
model hold values far above the rest, which would leave the others no precision. Those are found
once, on a fixed text, and stay in float32. The rest are mixed by a Hadamard rotation, which
spreads whatever is large in one token over its neighbours.
"""

import math
import warnings
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor, nn

from coa_core.models.kernels.matmul import CHUNK, USUAL_ROWS, Product

_OUTLIERS = 32
_BLOCK = 64  # The channels that one rotation mixes.
_LEVELS = 63  # With 8 bits, FBGEMM's 16-bit sums overflow on CPUs without VNNI.
_ZERO = _LEVELS + 1  # Activations are unsigned.
_ROWS = 256  # The tokens that are rounded at once, so that they stay in the cache.


class Rounded(NamedTuple):
    """A quantised input. Layers that always read the same input can share it."""

    levels: Tensor
    scale: Tensor
    outliers: Tensor


class Int8Linear(nn.Module):
    """An int8 linear layer. Its first call calibrates it, and quantises the weights."""

    def __init__(self, read: Callable[[], Tensor], out_features: int, bias: Tensor | None) -> None:
        super().__init__()
        self.out_features, self._bias = out_features, bias
        self._read: Callable[[], Tensor] | None = read

    def forward(self, x: Tensor) -> Tensor:
        rows = x.reshape(-1, x.shape[-1])
        if self._read:
            self._quantise(self._read(), rows)
            self._read = None
        return self.multiply(self.rounded(rows)).view(*x.shape[:-1], -1)

    def rounded(self, rows: Tensor) -> Rounded:
        """Quantises the rows without a copy, as each pass costs a tenth of the product."""
        outliers = rows.index_select(1, self._outliers)
        mixed = _rotated(rows.index_fill_(1, self._outliers, 0))
        rows.index_copy_(1, self._outliers, outliers)
        return Rounded(*_to_levels(mixed), outliers)

    def multiply(self, x: Rounded) -> Tensor:
        y = self._product(x.levels).mul_(x.scale).addmm_(x.outliers, self._exact)
        return y if self._bias is None else y.add_(self._bias)

    def _quantise(self, weight: Tensor, inputs: Tensor) -> None:
        width = weight.shape[1]
        self._outliers = inputs.abs().amax(0).topk(min(_OUTLIERS, width // 8)).indices
        self._exact = weight[:, self._outliers].T.float().contiguous()
        self._product = _packed(weight, torch.ones(width).index_fill_(0, self._outliers, 0))


def in_int8(weight: Tensor, bias: Tensor | None) -> Product:
    """Returns x ↦ x Wᵀ + b with no calibration, and so with no channel left in float32."""
    product = _packed(weight, torch.ones(weight.shape[1]))

    def multiply(x: Tensor) -> Tensor:
        parts = [_to_levels(_rotated(rows)) for rows in x.reshape(-1, x.shape[-1]).split(_ROWS)]
        products = [product(levels).mul_(scale) for levels, scale in parts]
        y = (torch.cat(products) if len(products) > 1 else products[0]).view(*x.shape[:-1], -1)
        return y if bias is None else y.add_(bias)

    return multiply


def _to_levels(mixed: Tensor) -> tuple[Tensor, Tensor]:
    """Uses up the rotated rows, and returns their levels and each one's scale."""
    largest = torch.maximum(mixed.amax(1, keepdim=True), mixed.amin(1, keepdim=True).neg_())
    mixed.div_(scale := largest.clamp_(min=1e-20).div_(_LEVELS))
    if torch.cpu._is_vnni_supported():  # A cast truncates, and is thrice as fast to a signed type.
        mixed = mixed.add_(_ZERO + 0.5).to(torch.int8).view(torch.uint8)
    return mixed, scale


def _packed(weight: Tensor, kept: Tensor) -> Product:
    """Returns the product of levels with the input channels that are `kept`."""
    levels, scales = torch.empty(weight.shape, dtype=torch.int8), torch.empty(len(weight))
    step = max(1, CHUNK // weight.shape[1])
    for rows in (slice(start, start + step) for start in range(0, len(weight), step)):
        mixed = _rotated(weight[rows] * kept)
        scales[rows] = mixed.abs().amax(1).clamp_(min=1e-20) / 127
        levels[rows] = mixed.div_(scales[rows, None]).round_()
    return (_by_onednn if torch.cpu._is_vnni_supported() else _by_fbgemm)(levels, scales)


def _by_fbgemm(levels: Tensor, scales: Tensor) -> Product:
    """Returns FBGEMM's product, which is faster without VNNI and rounds its own input."""
    zeros = torch.zeros(len(levels), dtype=torch.long)
    with warnings.catch_warnings(action="ignore"):  # Quantised tensors are deprecated.
        rounded = torch._make_per_channel_quantized_tensor(levels, scales.double(), zeros, 0)
        prepared = torch.ops.quantized.linear_prepack(rounded, None)
    kernel = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32.default
    return lambda x: kernel(x, 1.0, _ZERO, prepared)


def _by_onednn(levels: Tensor, scales: Tensor) -> Product:
    prepared = torch.ops.onednn.qlinear_prepack(levels, [USUAL_ROWS, levels.shape[1]])
    weights = prepared, scales, torch.zeros(len(levels), dtype=torch.long)
    kernel, output = torch.ops.onednn.qlinear_pointwise.default, (1.0, 0, torch.float32)
    return lambda x: kernel(x, 1.0, _ZERO, *weights, None, *output, "none", [], "")


def _rotated(rows: Tensor) -> Tensor:
    """Applies an orthogonal rotation, which cancels between the inputs and the weights."""
    size = math.gcd(_BLOCK, rows.shape[1])
    return rows.reshape(-1, size).mm(_hadamard(size)).view(rows.shape)


@cache
def _hadamard(size: int) -> Tensor:
    matrix = torch.ones(1, 1)
    while len(matrix) < size:
        matrix = torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]), matrix)
    return matrix / math.sqrt(size)
