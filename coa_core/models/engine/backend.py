"""The engine's loop: admit, run one forward pass, pick tokens, collect what has finished."""

import asyncio
import itertools
import logging
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import torch
from torch import Tensor

from coa_core.models.architectures import why_no_tree
from coa_core.models.engine.batches import BatchRunner
from coa_core.models.engine.request import Draw, Request
from coa_core.models.engine.trees import TreeRunner
from coa_core.models.loading import (
    context_of,
    device_of,
    dtype_of,
    has_int8,
    load_model,
    precision_of,
    return_freed_memory,
)
from coa_core.models.quantised import load_int8
from coa_core.models.rendering import Renderer
from coa_core.models.settings import INT8, Hardware, SamplerSettings
from coa_core.system.concurrency import current_lockstep
from coa_core.system.progress import count_work
from coa_core.types import Sample, Sampling

log = logging.getLogger(__name__)
_MIN_TEMPERATURE = 1e-5  # Lower is greedy, since the logits would overflow.
_Finish = Literal["stop", "end", "length"]
# Engines that serve one lockstep group take turns in the order in which they were created.
_ranks = itertools.count()


class TorchBackend:
    """Serves a base model and its adapters. Weights change only while nothing is sampled."""

    def __init__(
        self, base: str, renderer: Renderer, hardware: Hardware, settings: SamplerSettings
    ) -> None:
        self._renderer, self._hardware, self._settings = renderer, hardware, settings
        self._rank = next(_ranks)
        self.versions, self._picked = {"": 0}, 0
        self._arrived: list[Request] = []
        self._waiting: list[Request] = []
        self._running: list[Request] = []
        self._driver: asyncio.Task[None] | None = None
        self._load(base)

    def _load(self, base: str) -> None:
        self.exact = not (base.endswith(INT8) and has_int8(self._hardware))
        if self.exact:
            model = load_model(base, device_of(self._hardware), dtype_of(self._hardware))
        else:
            model = load_int8(base.removesuffix(INT8))
        model.requires_grad_(False)
        if reason := why_no_tree(model.config):
            log.warning("%s is sampled in plain batches, not prefix trees: %s.", base, reason)
        slots, precision = self._settings.cache_tokens, precision_of(self._hardware)
        self._runner = BatchRunner(model, slots) if reason else TreeRunner(model, slots, precision)
        return_freed_memory()
        self._context = context_of(model.config, self._settings.context_tokens)

    async def load(self, adapter: str, folder: Path) -> None:
        if any(not r.done.done() for r in (*self._arrived, *self._waiting, *self._running)):
            raise RuntimeError("weights cannot change while requests are being sampled")
        if self._driver and not self._driver.done():
            await self._driver
        self._drop_cancelled()
        if adapter:
            self._runner.load_adapter(adapter, folder)
        else:
            del self._runner
            self._load(str(folder))
        self.versions[adapter] = self.versions.get(adapter, -1) + 1

    def forget(self) -> None:
        if self._settings.deterministic:
            self._drop_cancelled()
            self._runner.forget()

    async def sleep(self) -> None:
        """Does nothing: `cache_tokens` already bounds the memory that the cache takes."""

    async def wake(self) -> None:
        """Does nothing, because this backend never sleeps."""

    async def close(self) -> None:
        if self._driver and not self._driver.done():
            await self._driver
        del self._runner

    async def sample(self, adapter: str, tokens: Sequence[int], settings: Sampling) -> Sample:
        limit = min(len(tokens) + settings.max_tokens, self._context)
        if limit <= len(tokens):
            return Sample([], [], "length", self.versions[adapter])
        lockstep = current_lockstep.get() if self._settings.deterministic else None
        done = asyncio.get_running_loop().create_future()
        rng = random.Random(settings.seed)
        request = Request(adapter, list(tokens), limit, settings, rng, done, lockstep)
        self._arrived.append(request)
        if lockstep:
            lockstep.at_rest(self._rank, self._step_in_lockstep)
            lockstep.add(-1)
        elif not self._driver or self._driver.done():
            self._driver = asyncio.create_task(self._run_freely())
        try:
            await done
        finally:
            if lockstep and done.cancelled():
                lockstep.add(1)
        count_work(calls=1)
        finish = self._finish(request) or "length"
        return Sample(request.sampled, request.logprobs, finish, self.versions[adapter])

    def _step_in_lockstep(self) -> bool:
        if self._admit():
            self._collect(self._step())
        return bool(self._running or self._waiting)

    async def _run_freely(self) -> None:
        """The model runs in a thread, so tools and other episodes go on beside it."""
        while self._admit():
            self._collect(await asyncio.to_thread(self._step))

    def _drop_cancelled(self) -> None:
        for request in self._running:
            if request.done.done():
                self._runner.release(request)
        self._running = [request for request in self._running if not request.done.done()]
        self._waiting = [request for request in self._waiting if not request.done.done()]

    def _admit(self) -> bool:
        # An episode that has just had a turn goes first, while the cache still holds its tokens.
        # Outside lockstep someone may be waiting for each reply, so the oldest goes first.
        place = 0 if any(request.lockstep for request in self._arrived) else len(self._waiting)
        self._waiting[place:place] = sorted(self._arrived, key=lambda request: request.order)
        self._arrived = []
        self._drop_cancelled()
        while (
            self._waiting
            and len(self._running) < self._settings.max_batch
            and self._runner.admit(self._waiting[0], self._running)
        ):
            self._running.append(self._waiting.pop(0))
        return bool(self._running)

    @torch.inference_mode()
    def _step(self) -> Exception | None:
        try:
            known = {request: len(request.tokens) for request in self._running}
            picked = _pick(*self._runner.forward(self._running))
            for (request, drafted), token, logprob in sorted(picked, key=lambda p: p[0].drafted):
                if drafted and (
                    request.tokens[known[request] :] != drafted or self._finish(request)
                ):
                    continue
                request.tokens.append(token)
                request.logprobs.append(logprob)
                self._picked += 1
        except Exception as error:  # raised in the callers, which would otherwise wait for ever
            return error
        return None

    def _collect(self, error: Exception | None) -> None:
        count_work(tokens=self._picked)
        self._picked = 0
        for request in [r for r in self._running if error or self._finish(r)]:
            self._running.remove(request)
            self._runner.release(request)
            if request.done.done():
                continue
            if request.lockstep:
                request.lockstep.add(1)
            if error:
                request.done.set_exception(error)
            else:
                request.done.set_result(None)

    def _finish(self, request: Request) -> _Finish | None:
        full = len(request.tokens) >= request.limit
        finish = self._renderer.finish(request.sampled, request.settings.stop)
        return finish or ("length" if full else None)


def _pick(sets: list[list[Draw]], logits: Tensor) -> list[tuple[Draw, int, float]]:
    """Samples by inverse CDF with each request's own random number, whatever the batch."""
    if not sets:
        return []
    logits, width = logits.float(), max(map(len, sets))
    settings = [first.request.settings for first, *_ in sets]
    temperature = logits.new_tensor([[float(each.temperature)] for each in settings])
    temperature = temperature.where(temperature >= _MIN_TEMPERATURE, 0)
    for row, each in zip(logits, settings, strict=True):
        if allowed := list(each.allowed):
            kept = row[allowed]
            row.fill_(-torch.inf)[allowed] = kept
    logprobs = logits.div_(temperature.where(temperature > 0, 1)).log_softmax(-1)
    tokens = logprobs.max(-1, keepdim=True).indices.expand(-1, width)
    if temperature.any():
        mass = logprobs.exp().cumsum_(-1)
        draws = [
            [r.draw(len(ahead)) for r, ahead in set_] + [0] * (width - len(set_)) for set_ in sets
        ]
        tokens = torch.searchsorted(mass, mass.new_tensor(draws) * mass[:, -1:]).where(
            temperature > 0, tokens
        )
    rows = zip(sets, tokens.tolist(), logprobs.gather(1, tokens).tolist(), strict=True)
    return [picked for row in rows for picked in zip(*row, strict=False)]
