"""An estimate of one process's memory for training, from the model's shape."""

from typing import NamedTuple

from coa_core.models.shapes import GIB, Shape
from coa_core.training.learner.settings import LearnerSettings


class Memory(NamedTuple):
    frozen: float  # bytes of frozen weights, which unsharded adapters on one base share
    resting: float  # trained weights and AdamW's moments, between updates
    reference: float  # extra bytes if there is a KL reference
    update: float  # extra bytes during an update


def trainable(shape: Shape, settings: LearnerSettings) -> int:
    return shape.linear_widths * settings.lora_rank if settings.lora_rank else shape.weights


def memory_of(shape: Shape, settings: LearnerSettings, itemsize: int, longest: int) -> Memory:
    """Estimates bytes, given the compute dtype's `itemsize` and the `longest` row's tokens."""
    processes, trained = settings.processes * settings.nodes, trainable(shape, settings)
    shards = processes if settings.strategy == "fsdp2" else 1
    frozen = itemsize * shape.weights / shards if settings.lora_rank else 0
    buckets = 4 * trained if processes > shards else 0  # DDP's copy of the gradients

    # A layer keeps about two values for each input and output of its linear layers.
    layer = 2 * itemsize * max(shape.linear_widths / shape.layers, 24 * shape.width)
    kept = 4 * shape.width if settings.gradient_checkpointing else layer
    activations = max(settings.micro_batch_tokens, longest) * (layer + shape.layers * kept)
    if shards > 1:  # the ends and two layers are whole, with their gradients in two precisions
        whole = shape.embeddings + 2 * (shape.weights - shape.embeddings) / shape.layers
        copies = whole * (itemsize if settings.lora_rank else 2 * itemsize + 4)
    else:  # autocast keeps a low-precision copy of the trained weights
        copies = itemsize * trained * (itemsize < 4)
    update = 4 * trained / shards + activations + copies + 0.5 * GIB  # the last is for logits
    reference = 4 * trained / shards + frozen * (shards > 1)
    return Memory(frozen, 12 * trained / shards + buckets, reference, update)
