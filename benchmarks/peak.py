"""How much of the cores' speed at float32 products a benchmark reaches. int8 can pass 100%."""

import time

import torch

from coa_core.models.kernels.matmul import in_float32
from coa_core.models.loading import load_config
from coa_core.models.shapes import shape_of

_ROWS, _WIDTH, _REPEATS = 256, 2048, 30


def flop(model: str, read: int, scored: int) -> float:
    """The products of one pass that reads some tokens, and takes the logits of `scored` ones."""
    shape, config = shape_of(model), load_config(model)
    head = config.vocab_size * config.hidden_size
    return 2.0 * (read * (shape.weights - shape.embeddings) + scored * head)


def peak() -> float:
    """FLOP a second, in the fastest of several large products."""
    product, rows = in_float32(torch.randn(_WIDTH, _WIDTH), None), torch.randn(_ROWS, _WIDTH)
    laps = []
    for _ in range(_REPEATS):
        started = time.perf_counter()
        product(rows)
        laps.append(time.perf_counter() - started)
    return 2 * _ROWS * _WIDTH**2 / min(laps)
