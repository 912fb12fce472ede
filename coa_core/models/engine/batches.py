"""Samples any causal model in plain batches. Each request has its own row and state."""

import inspect
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import Cache

from coa_core.models.engine.own_forward import Adapters
from coa_core.models.engine.request import Draw, Request

log = logging.getLogger(__name__)
_CACHE_ARGUMENTS = ("past_key_values", "cache_params", "cache")
_MAMBAS = ("mamba", "mamba2", "falcon_mamba")


@dataclass
class _Batch:
    """Requests that started together, padded on the left. None can join later."""

    requests: list[Request]
    cache: Any = None
    width: int = 0  # the tokens of a row that are in the cache, with its padding


class BatchRunner:
    def __init__(self, model: Any, cache_tokens: int) -> None:
        self._model, self._adapters, self._capacity = model, Adapters(model), cache_tokens
        self._arguments = inspect.signature(model.forward).parameters
        self._batches: list[_Batch] = []
        self._pads = self._caches = True
        self._probe()

    def load_adapter(self, name: str, folder: Path) -> None:
        self._adapters.load(name, folder)

    def forget(self) -> None:
        """Nothing is kept between requests."""

    def admit(self, request: Request, running: list[Request]) -> bool:
        longest = max(each.limit for each in (request, *running))
        return (len(running) + 1) * longest <= self._capacity

    @torch.inference_mode()
    def release(self, request: Request) -> None:
        for batch in (batch for batch in self._batches if request in batch.requests):
            rows = [row for row, each in enumerate(batch.requests) if each is not request]
            batch.requests.remove(request)
            if rows and batch.cache is not None:
                batch.cache.reorder_cache(torch.tensor(rows, device=self._model.device))
        self._batches = [batch for batch in self._batches if batch.requests]

    def forward(self, running: list[Request]) -> tuple[list[list[Draw]], Tensor]:
        """New requests wait until they are as many as those under way, so batches stay large."""
        started = {request for batch in self._batches for request in batch.requests}
        if len(running) >= 2 * len(started):
            new: dict[tuple[str, int], _Batch] = {}
            for request in sorted(set(running) - started, key=lambda request: request.order):
                alike = request.adapter, 0 if self._pads else len(request.tokens)
                new.setdefault(alike, _Batch([])).requests.append(request)
            self._batches += new.values()
        logits = []
        for batch in self._batches:
            self._adapters.use(batch.requests[0].adapter)
            logits.append(self._logits(batch, [request.tokens for request in batch.requests]))
        sets = [[Draw(each, [])] for batch in self._batches for each in batch.requests]
        return sets, torch.cat(logits)

    def _logits(self, batch: _Batch, rows: list[list[int]]) -> Tensor:
        """Returns next-token logits. A model without a `Cache` rereads all tokens each step."""
        done = 0 if batch.cache is None else batch.width
        batch.width = done + 1 if done else max(map(len, rows))
        device, lengths = self._model.device, torch.tensor([[len(row)] for row in rows])
        positions = (torch.arange(batch.width) - batch.width + lengths).to(device)
        new = [row[-1:] if done else [0] * (batch.width - len(row)) + row for row in rows]
        offered = {"position_ids": positions[:, done:].clamp(min=0), "logits_to_keep": 1}
        if not (done and self._model.config.model_type in _MAMBAS):  # they mask only the prompt
            offered["attention_mask"] = (positions >= 0).long()
        offered |= dict.fromkeys(_CACHE_ARGUMENTS, batch.cache)
        inputs = {name: value for name, value in offered.items() if name in self._arguments}
        output = self._model(input_ids=torch.tensor(new, device=device), use_cache=True, **inputs)
        caches = (each for each in output.values() if isinstance(each, Cache) and self._caches)
        batch.cache = next(caches, None)
        return output.logits[:, -1]

    @torch.inference_mode()
    def _probe(self) -> None:
        """Tests whether padding or caching changes the logits, and turns off whichever does."""

        def agrees(logits: Tensor) -> bool:
            rounding = 0.05 if self._model.dtype.itemsize == 2 else 1e-4
            return bool((logits[0].float() - alone).norm() <= rounding * alone.norm())

        alone = self._logits(_Batch([]), [[1, 2, 3]])[0].float()
        self._pads = agrees(self._logits(_Batch([]), [[1, 2, 3], [4] * 9]))
        if not self._pads:
            log.warning("Padding changes this model's output, so only equal lengths are batched.")
        rows = [[1, 2], [4] * (8 if self._pads else 2)]
        self._logits(batch := _Batch([]), rows)
        self._caches = agrees(self._logits(batch, [[*row, 3] for row in rows]))
        if not self._caches:
            log.warning("This model's cache changes its output, so every step reads all tokens.")
