"""One forward pass for the running requests, as a prefix tree."""

from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from coa_core.models.architectures import is_llama_like
from coa_core.models.engine.cache import PrefixCache
from coa_core.models.engine.decoder import Decoder
from coa_core.models.engine.own_forward import OwnDecoder
from coa_core.models.engine.request import Request
from coa_core.models.kernels.tiles import Branch


class TreeRunner:
    """Computes each distinct token once, whether its twin ran earlier or runs in the same step."""

    def __init__(self, model: Any, cache_tokens: int, rounded: bool) -> None:
        self._decoder = (
            Decoder(model, cache_tokens, rounded)
            if is_llama_like(model.config)
            else OwnDecoder(model, cache_tokens)
        )
        self._cache = PrefixCache(cache_tokens)
        # On a CPU, a wide model's activations must stay near the core.
        on_cpu = 512 if model.config.get_text_config().hidden_size < 2048 else 256
        self._prefill_tokens = on_cpu if self._decoder.like.is_cpu else 8192

    def load_adapter(self, name: str, folder: Path) -> None:
        self._decoder.load_adapter(name, folder)
        self.forget()

    def forget(self) -> None:
        self._cache = PrefixCache(self._cache.capacity)

    def admit(self, request: Request, running: list[Request]) -> bool:
        """Only with room for all to reach their limits, so nothing is ever pre-empted."""
        promised = sum(other.limit - len(other.slots) for other in running)
        if self._cache.in_use + promised + request.limit > self._cache.capacity:
            return False
        self._cache.follow(request)
        return True

    def release(self, request: Request) -> None:
        self._cache.release(request)

    def forward(self, running: list[Request]) -> tuple[list[list[Request]], Tensor]:
        """The requests that have reached their last token, in sets that draw from one
        distribution, and the logits [sets, vocab]."""
        running = sorted(running, key=lambda request: request.order)
        if self._decoder.mixes_adapters:
            return self._pass(running)
        passes = [self._pass(list(requests)) for _, requests in groupby(running, _adapter)]
        passes = [each for each in passes if each[0]] or passes[:1]
        return [set_ for sets, _ in passes for set_ in sets], torch.cat([p[1] for p in passes])

    def _pass(self, running: list[Request]) -> tuple[list[list[Request]], Tensor]:
        rows: dict[int, int] = {}  # slot -> row of this batch
        tokens: list[int] = []
        positions: list[int] = []
        branches: list[Branch] = []
        budget = self._prefill_tokens
        spans: list[tuple[str, slice]] = []
        for adapter, requests in groupby(running, _adapter):
            first_row = len(rows)
            for request in requests:
                self._cache.follow(request)
                missing = len(request.tokens) - len(request.slots)
                new = min(missing, max(budget, 1))
                self._cache.grow(request, new)
                budget -= new
                if not missing and request.slots[-1] not in rows:
                    new = 1  # all cached, but logits are not
                for position in range(len(request.slots) - new, len(request.slots)):
                    rows[request.slots[position]] = len(rows)
                    tokens.append(request.tokens[position])
                    positions.append(position)
                if new:
                    branches.append(Branch(np.array(request.slots), new))
            spans.append((adapter, slice(first_row, len(rows))))

        columns = torch.tensor([tokens, positions, list(rows)], device=self._decoder.like.device)
        hidden = self._decoder(columns[0], columns[1], columns[2], branches, spans)
        ready: dict[tuple[int, float, tuple[int, ...]], list[Request]] = {}
        for request in running:
            if len(request.slots) == len(request.tokens):
                key = (
                    rows[request.slots[-1]],
                    request.settings.temperature,
                    request.settings.allowed,
                )
                ready.setdefault(key, []).append(request)
        if not ready:
            return [], hidden[:0]
        return list(ready.values()), self._decoder.head(hidden[[row for row, *_ in ready]])


def _adapter(request: Request) -> str:
    return request.adapter
