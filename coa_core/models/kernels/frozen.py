"""Chooses and shares the products of frozen layers on a CPU.

`hardware.dtype: mixed` rounds to bfloat16 where the CPU has instructions for it, and otherwise to
int8. That is coarser, so it is used only where no likely token's probability depends on it: for
gradients, and for the logits that are far below the largest.
"""

import hashlib
from collections.abc import Callable
from typing import Literal
from weakref import WeakValueDictionary

from torch import Tensor

from coa_core.models.kernels.int8 import in_int8
from coa_core.models.kernels.matmul import Product, in_bfloat16, in_float32

Precision = Literal["float32", "bfloat16", "int8"]
_KERNELS: dict[Precision, Callable[[Tensor, Tensor | None], Product]]
_KERNELS = {"float32": in_float32, "bfloat16": in_bfloat16, "int8": in_int8}
_NEAR, _PAIRS_AT_ONCE = 6.0, 256
_in_use: WeakValueDictionary[object, Product] = WeakValueDictionary()


class Frozen:
    """A layer's products, outside autograd. Equal weights share one packed copy."""

    def __init__(self, weight: Tensor, bias: Tensor | None, precision: Precision) -> None:
        self._weight, self._bias, self._precision = weight.detach(), bias, precision
        content = hashlib.sha256(self._weight.contiguous().numpy().data).digest()
        self._key = content, weight.shape, bias is None or tuple(bias.tolist())

    def forward(self) -> Product:
        """Returns x ↦ x Wᵀ + b."""
        return self._packed("float32" if self._precision == "int8" else self._precision)

    def backward(self) -> Product:
        """Returns y ↦ y W."""
        return self._packed(self._precision, transposed=True)

    def logits(self) -> Product:
        """Returns the LM head's product. Logits near a row's largest are redone in float32, since
        rounding would leave the likely tokens' probabilities a tenth off."""
        if self._precision == "float32" or self._bias is not None:
            return self._packed("float32")
        product, weight = self._packed(self._precision), self._weight

        def logits(x: Tensor) -> Tensor:
            y = product(x := x.reshape(-1, x.shape[-1]))
            near = (y > y.amax(1, keepdim=True) - _NEAR).nonzero()
            for rows, tokens in (part.T for part in near.split(_PAIRS_AT_ONCE)):
                y[rows, tokens] = weight.index_select(0, tokens).mul_(x[rows]).sum(1)
            return y

        return lambda x: logits(x).view(*x.shape[:-1], -1)

    def _packed(self, precision: Precision, transposed: bool = False) -> Product:
        if not (product := _in_use.get(key := (self._key, precision, transposed))):
            weight, bias = (self._weight.T, None) if transposed else (self._weight, self._bias)
            product = _in_use[key] = _KERNELS[precision](weight, bias)
        return product
