"""Runs the active requests as one prefix tree, with speculative drafts by prompt lookup.

A drafted token is kept only if it is the one that the request then draws, so no sample changes.
"""

from collections.abc import Mapping, Sequence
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
from coa_core.models.engine.request import Draw, Request
from coa_core.models.kernels.frozen import Precision
from coa_core.models.kernels.tiles import Branch

_MATCHES = (8, 4, 2)  # A draft is as long as the match that it continues.
_MOST_RUNNING = 16  # A larger batch keeps a CPU busy, and wrong drafts cost what right ones save.
_LOOKBACK = 4096  # tokens searched for a draft, in the request and in finished replies
_END = chr(0x10FFFF)  # Tokens are held as characters, for the speed of `str.rfind`.


class TreeRunner:
    """Computes a token that requests share only once, in this step or in an earlier one."""

    def __init__(self, model: Any, cache_tokens: int, precision: Precision) -> None:
        self._decoder = (
            Decoder(model, cache_tokens, precision)
            if is_llama_like(model.config)
            else OwnDecoder(model, cache_tokens)
        )
        self._cache, self._drafter = PrefixCache(cache_tokens), _Drafter()
        # On a CPU, a wide model's activations must stay near the core.
        on_cpu = 512 if model.config.get_text_config().hidden_size < 2048 else 256
        self._prefill_tokens = on_cpu if self._decoder.like.is_cpu else 8192

    def load_adapter(self, name: str, folder: Path) -> None:
        self._decoder.load_adapter(name, folder)
        self.forget()

    def forget(self) -> None:
        self._cache, self._drafter = PrefixCache(self._cache.capacity), _Drafter()

    def admit(self, request: Request, running: list[Request]) -> bool:
        """Admits a request only if all can reach their limits, so none is ever pre-empted."""
        promised = sum(other.limit - len(other.slots) for other in running)
        if self._cache.in_use + promised + request.limit > self._cache.capacity:
            return False
        self._cache.follow(request)
        return True

    def release(self, request: Request) -> None:
        self._cache.release(request)
        self._drafter.remember(request)

    def forward(self, running: list[Request]) -> tuple[list[list[Draw]], Tensor]:
        """Returns the draws of the requests that have reached their last token, in sets that share
        one distribution, and the logits [sets, vocab]."""
        running = sorted(running, key=lambda request: request.order)
        drafts = self._drafter.drafts(running)
        if self._decoder.mixes_adapters:
            return self._pass(running, drafts)
        passes = [self._pass(list(own), drafts) for _, own in groupby(running, _adapter)]
        passes = [each for each in passes if each[0]] or passes[:1]
        return [set_ for sets, _ in passes for set_ in sets], torch.cat([p[1] for p in passes])

    def _pass(
        self, running: list[Request], drafts: Mapping[Request, list[int]]
    ) -> tuple[list[list[Draw]], Tensor]:
        rows: dict[int, int] = {}  # slot -> row of this batch
        tokens: list[int] = []
        positions: list[int] = []
        branches: list[Branch] = []
        spans: list[tuple[str, slice]] = []
        lengths = {request: len(request.tokens) for request in running}
        for adapter, requests in groupby(running, _adapter):
            first_row = len(rows)
            for request in requests:
                new = self._advance(request, drafts.get(request, []), rows)
                for position in new:
                    rows[request.slots[position]] = len(rows)
                    tokens.append(request.tokens[position])
                    positions.append(position)
                if new:
                    branches.append(Branch(np.array(request.slots), len(new)))
            spans.append((adapter, slice(first_row, len(rows))))

        ready: dict[tuple[int, float, tuple[int, ...]], list[Draw]] = {}
        for request, known in lengths.items():
            temperature, allowed = request.settings.temperature, request.settings.allowed
            for last in range(known - 1, len(request.slots)):
                draw = Draw(request, request.tokens[known : last + 1])
                ready.setdefault((rows[request.slots[last]], temperature, allowed), []).append(draw)
            self._cache.release(request, keep=known)  # The next pass follows the drafts that held.
            del request.tokens[known:]

        columns = torch.tensor([tokens, positions, list(rows)], device=self._decoder.like.device)
        hidden = self._decoder(columns[0], columns[1], columns[2], branches, spans)
        if not ready:
            return [], hidden[:0]
        return list(ready.values()), self._decoder.head(hidden[[row for row, *_ in ready]])

    def _advance(self, request: Request, draft: list[int], rows: Mapping[int, int]) -> range:
        """Gives the request its slots for this pass, and returns the positions to compute.

        The cache has no logits, so a last or drafted token that it holds is computed again. No slot
        may have two rows, so a draft ends where another request's rows take over.
        """
        last = len(request.tokens) - 1
        request.tokens += draft
        self._cache.follow(request)
        held = range(last, len(request.slots))
        first = next((at for at in held if request.slots[at] not in rows), len(request.slots))
        if taken := [at for at in held if at > first and request.slots[at] in rows]:
            self._cache.release(request, keep=taken[0])
            del request.tokens[taken[0] :]
        budget = max(self._prefill_tokens - len(rows), 1)
        self._cache.grow(request, min(len(request.tokens) - len(request.slots), budget))
        return range(first, len(request.slots))


class _Drafter:
    def __init__(self) -> None:
        self._finished = ""

    def remember(self, request: Request) -> None:
        self._finished = (self._finished + _reply(request))[-_LOOKBACK:]

    def drafts(self, running: Sequence[Request]) -> dict[Request, list[int]]:
        if len(running) > _MOST_RUNNING:
            return {}
        replies = self._finished + "".join(map(_reply, running))
        return {
            request: _draft(request, replies)[: request.limit - len(request.tokens) - 1]
            for request in running
        }


def _text(tokens: Sequence[int]) -> str:
    return "".join(map(chr, tokens))


def _reply(request: Request) -> str:
    return _text(request.tokens[-len(request.logprobs) - _MATCHES[0] :]) + _END


def _draft(request: Request, replies: str) -> list[int]:
    own = _text(request.tokens[-_LOOKBACK:]) + _END
    for length in _MATCHES:
        tail = own[-length - 1 : -1]
        for text in (own, replies):
            start = text.rfind(tail)
            while start >= 0 and text[start + len(tail)] == _END:
                start = text.rfind(tail, 0, start + len(tail) - 1)
            if start >= 0:
                following = text[start + len(tail) : start + len(tail) + length]
                return list(map(ord, following.partition(_END)[0]))
    return []


def _adapter(request: Request) -> str:
    return request.adapter
