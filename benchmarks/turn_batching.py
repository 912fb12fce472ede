"""Sampling as in TRL's tool loop: one call of `generate` a turn, for all unfinished episodes."""

import asyncio
from collections.abc import Awaitable, Sequence
from typing import Any, TypeVar

import torch

from coa_core.models.rendering import Renderer
from coa_core.types import Sample, Sampling

T = TypeVar("T")


class TurnBatches:
    def __init__(self, model: Any, tokenizer: Any) -> None:
        self.tokens, self._model, self._tokenizer = Renderer(tokenizer), model, tokenizer
        self._waiting: list[tuple[list[int], Sampling, asyncio.Future[Sample]]] = []
        self._unfinished = 0

    async def run(self, episodes: Sequence[Awaitable[T]]) -> list[T]:
        async def counted(episode: Awaitable[T]) -> T:
            result = await episode
            self._unfinished -= 1
            self._generate_if_all_wait()
            return result

        self._unfinished = len(episodes)
        return await asyncio.gather(*map(counted, episodes))

    async def sample(self, tokens: Sequence[int], settings: Sampling) -> Sample:
        if settings.max_tokens <= 0:
            return Sample([], [], "length", 0)
        self._waiting.append((list(tokens), settings, future := asyncio.Future[Sample]()))
        self._generate_if_all_wait()
        return await future

    def _generate_if_all_wait(self) -> None:
        if not self._waiting or len(self._waiting) < self._unfinished:
            return
        (prompts, settings, futures), self._waiting = zip(*self._waiting, strict=True), []
        batch = self._tokenizer.pad(
            {"input_ids": prompts}, padding_side="left", return_tensors="pt"
        )
        with torch.no_grad():
            rows = self._model.generate(
                **batch.to(self._model.device),
                do_sample=True,
                top_k=0,
                temperature=settings[0].temperature,
                max_new_tokens=max(each.max_tokens for each in settings),
                stop_strings=list(settings[0].stop) or None,
                tokenizer=self._tokenizer,
            )[:, batch["input_ids"].shape[1] :]
        for row, own, future in zip(rows.tolist(), settings, futures, strict=True):
            future.set_result(self._until_its_end(row[: own.max_tokens], own))

    def _until_its_end(self, row: list[int], settings: Sampling) -> Sample:
        for length, token in enumerate(row, 1):
            if token in self.tokens.ends:
                return Sample(row[:length], [], "end", 0)
            if (
                settings.stop_index(self.tokens.decode(row[max(length - 16, 0) : length]))
                is not None
            ):
                return Sample(row[:length], [], "stop", 0)
        return Sample(row, [], "length", 0)
