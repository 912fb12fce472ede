"""Where vLLM servers go: their GPUs, tensor parallelism, replicas and share of the memory."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch

from coa_core.models.settings import Placement
from coa_core.models.shapes import GIB, Shape
from coa_core.system.errors import UserError

USABLE = 0.92  # of a GPU's memory. The rest is for the driver, and for what estimates miss.
_OVERHEAD = 2.5 * GIB  # of a server on each of its GPUs: activations, CUDA graphs and adapters
_CONTEXTS = (8, 1)  # The KV cache should hold 8 whole contexts, and must hold 1.


@dataclass(frozen=True)
class Gpus:
    count: int
    size: float  # of each, in bytes

    @classmethod
    def present(cls) -> Self:
        cards = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
        return cls(len(sizes := [card.total_memory for card in cards]), min(sizes))


@dataclass(frozen=True)
class ServedModel:
    name: str
    shape: Shape
    itemsize: int
    context: int
    wish: Placement  # what the user has fixed

    def need(self, split: int, contexts: int = 1) -> float:
        """Returns the bytes on each GPU of a replica that is split over `split` GPUs."""
        cache = self.shape.kv_values * self.itemsize * self.context * contexts
        weights = self.shape.weight_bytes(self.itemsize)
        return weights / split + cache / min(split, self.shape.kv_heads) + _OVERHEAD

    def splits(self, most: int) -> list[int]:
        if self.wish.tensor_parallel:
            return [self.wish.tensor_parallel]
        heads, kv_heads = self.shape.heads, self.shape.kv_heads
        powers = (2**n for n in range(most.bit_length()))
        return [n for n in powers if not heads % n and not (kv_heads % n and n % kv_heads)]


def place(
    models: Sequence[ServedModel], room: Mapping[int, float], size: float, spread: bool = True
) -> dict[str, Placement]:
    """Places models that are awake together. `room` has each GPU's bytes for them.

    With `spread` they use it all: idle GPUs get replicas, and spare memory goes to the caches.
    """
    for contexts in _CONTEXTS:
        if packed := _packed(models, room, size, contexts):
            break
    else:
        wanted = "; ".join(f"{m.name} needs {m.need(1) / GIB:.0f} GiB" for m in models)
        free = ", ".join(f"{max(each, 0) / GIB:.0f}" for each in room.values())
        raise UserError(
            f"The vLLM servers do not fit: {wanted}, and their GPUs have {free} GiB for them. "
            "Use more GPUs, a smaller model or a lower sampler.context_tokens, or check the "
            "shares in sampler.vllm."
        )
    if spread:
        _replicate(packed, room)
    fixed, growing = _load(packed, True), _load(packed, False)
    placed = {}
    for model, (gpus, split, need) in packed.items():
        if not (share := model.wish.gpu_memory):
            growth = min((room[gpu] - fixed[gpu]) / growing[gpu] for gpu in gpus) if spread else 1
            share = math.floor(1000 * growth * need / size) / 1000
        placed[model.name] = replace(
            model.wish,
            gpus=model.wish.gpus or tuple(sorted(gpus)),
            tensor_parallel=split,
            gpu_memory=share,
        )
    return placed


_Packed = dict[ServedModel, tuple[list[int], int, float]]  # GPUs, split, and bytes on each


def _packed(
    models: Sequence[ServedModel], room: Mapping[int, float], size: float, contexts: int
) -> _Packed | None:
    """Places one replica each on the fewest, emptiest GPUs: pinned first, then the largest."""
    packed: _Packed = {}
    for model in sorted(models, key=lambda m: (not m.wish.gpus, -m.shape.weights, m.name)):
        load = _load(packed, True) + _load(packed, False)
        options = []
        for split in model.splits(len(model.wish.gpus or room)):
            need, share = model.need(split, contexts), model.wish.gpu_memory
            if share and share * size < model.need(split, 0) - _OVERHEAD:
                continue
            need = share * size if share else need
            for gpus in [list(model.wish.gpus)] if model.wish.gpus else _blocks(room, split):
                spare = min(room.get(gpu, 0) - load[gpu] for gpu in gpus) - need
                if spare >= 0 and not len(gpus) % split:
                    options.append(((split, -spare), (gpus, split, need)))
        if not options:
            return None
        packed[model] = min(options)[1]
    return packed


def _replicate(packed: _Packed, room: Mapping[int, float]) -> None:
    """Each idle block of GPUs goes to the model that has the fewest."""
    while True:
        used = {gpu for gpus, _, _ in packed.values() for gpu in gpus}
        offers = [
            (gpus, block)
            for model, (gpus, split, need) in packed.items()
            for block in _blocks(room, split)
            if not model.wish.gpus and all(g not in used and room[g] >= need for g in block)
        ]
        if not offers:
            return
        gpus, block = min(offers, key=lambda offer: len(offer[0]))
        gpus += block


def _blocks(room: Mapping[int, float], split: int) -> Iterator[list[int]]:
    gpus = sorted(room)
    return (gpus[at : at + split] for at in range(0, len(gpus) - split + 1, split))


def _load(packed: _Packed, fixed: bool) -> Counter[int]:
    """Returns each GPU's bytes for servers with a fixed share or, if not `fixed`, the rest."""
    load = Counter[int]()
    for model, (gpus, _, need) in packed.items():
        if bool(model.wish.gpu_memory) == fixed:
            load.update(dict.fromkeys(gpus, int(need)))
    return load
