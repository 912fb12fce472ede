"""One forward pass for the running requests: as a prefix tree, or one by one as a fallback."""

from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import torch
from peft import PeftModel
from torch import Tensor
from transformers import DynamicCache

from coa_core.models.engine.cache import PrefixCache
from coa_core.models.engine.decoder import Decoder
from coa_core.models.engine.linear import read_adapter
from coa_core.models.engine.request import Request
from coa_core.models.kernels.tiles import Branch
from coa_core.models.kernels.trunks import plan_forest


class TreeRunner:
    """Computes each distinct token once, whether its twin ran earlier or runs in the same step."""

    def __init__(self, model: Any, cache_tokens: int, rounded: bool) -> None:
        self._config, self._decoder = model.config, Decoder(model, cache_tokens, rounded)
        self._cache = PrefixCache(cache_tokens)
        # On a CPU, a wide model's activations must stay near the core.
        on_cpu = 512 if model.config.intermediate_size < 8192 else 256
        self._prefill_tokens = on_cpu if self._decoder.like.is_cpu else 8192

    def load_adapter(self, name: str, folder: Path) -> None:
        self._decoder.load_adapter(name, read_adapter(folder, self._decoder.like))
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
        rows: dict[int, int] = {}  # slot -> row of this batch
        tokens: list[int] = []
        positions: list[int] = []
        branches: list[Branch] = []
        budget = self._prefill_tokens
        spans: list[tuple[str, slice]] = []
        for adapter, requests in groupby(sorted(running, key=lambda r: r.order), _adapter):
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

        like = self._decoder.like_queries
        forest = plan_forest(branches, self._config, like)
        columns = torch.tensor([tokens, positions, list(rows)], device=like.device)
        hidden = self._decoder(columns[0], columns[1], columns[2], forest, spans)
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


class PlainRunner:
    """Any causal model, through its own forward pass and cache. Correct and slow."""

    def __init__(self, model: Any, cache_tokens: int) -> None:
        self._model, self._capacity = model, cache_tokens
        self._caches: dict[Request, Any] = {}

    def load_adapter(self, name: str, folder: Path) -> None:
        if isinstance(self._model, PeftModel):
            self._model.load_adapter(str(folder), adapter_name=name)
        else:
            self._model = PeftModel.from_pretrained(self._model, str(folder), adapter_name=name)

    def forget(self) -> None:
        """Nothing is kept between requests."""

    def admit(self, request: Request, running: list[Request]) -> bool:
        return sum(other.limit for other in running) + request.limit <= self._capacity

    def release(self, request: Request) -> None:
        self._caches.pop(request, None)

    def forward(self, running: list[Request]) -> tuple[list[list[Request]], Tensor]:
        return [[each] for each in running], torch.stack([self._logits(each) for each in running])

    def _logits(self, request: Request) -> Tensor:
        extra: dict[str, Any] = {}
        if isinstance(self._model, PeftModel):
            extra["adapter_names"] = [request.adapter or "__base__"]
        new = request.tokens[-1:] if request in self._caches else request.tokens
        if request not in self._caches:
            self._caches[request] = DynamicCache(config=self._model.config)
        return self._model(
            input_ids=torch.tensor([new], device=self._model.device),
            past_key_values=self._caches[request],
            use_cache=True,
            logits_to_keep=1,
            **extra,
        ).logits[0, -1]
