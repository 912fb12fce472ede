"""The local models of one stage. Adapters on one base share a backend; all are closed together."""

import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Self

from coa_core.models.engine.backend import TorchBackend
from coa_core.models.loading import (
    adapter_config,
    base_of,
    device_of,
    load_tokenizer,
    return_freed_memory,
)
from coa_core.models.rendering import Renderer
from coa_core.models.settings import INT8, BackendName, Hardware, SamplerSettings
from coa_core.rollouts.choice import choose
from coa_core.rollouts.usage import fixed_length
from coa_core.types import Message, Reply, Sample, Sampling

log = logging.getLogger(__name__)


class Backend(Protocol):
    """Serves one base model. The adapter named "" is the base itself."""

    exact: bool  # whether it computes log-probabilities with the learner's arithmetic

    async def sample(self, adapter: str, tokens: Sequence[int], settings: Sampling) -> Sample: ...

    async def load(self, adapter: str, folder: Path) -> None: ...

    def forget(self) -> None:
        """Between batches: let nothing that was computed so far affect later rounding."""

    async def sleep(self) -> None:
        """Leave the GPU to the learner until the next `load` or `sample`."""

    async def close(self) -> None: ...


@dataclass(frozen=True)
class LocalModel:
    """One set of weights, as a `Sampler` and as a `Chat`."""

    backend: Backend
    adapter: str
    tokens: Renderer

    async def sample(self, tokens: Sequence[int], settings: Sampling) -> Sample:
        return await self.backend.sample(self.adapter, tokens, settings)

    async def reply(self, messages: Sequence[Message], settings: Sampling) -> Reply:
        prompt = self.tokens.prompt(messages)
        fixed = fixed_length(self.tokens, messages, prompt)
        if settings.choices:
            choice, drawn = await choose(self, prompt, settings)
            return Reply(choice, len(prompt), drawn, False, fixed)
        sample = await self.sample(prompt, settings)
        trace, _, text = self.tokens.decode(sample.tokens).rpartition("</think>")
        counts, trace = (len(prompt), len(sample.tokens)), trace.replace("<think>", "").strip()
        return Reply(settings.cut(text), *counts, sample.finish == "length", fixed, reasoning=trace)

    async def update(self, folder: Path) -> None:
        await self.backend.load(self.adapter, folder)


class Host:
    def __init__(self, backend: BackendName, hardware: Hardware, settings: SamplerSettings) -> None:
        self._name, self._hardware, self._settings = backend, hardware, settings
        self._bases: dict[str, LocalModel] = {}
        self._adapters = 0
        self._spare = settings.vllm.urls.get("trained", ())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Free every model. The host can open others afterwards."""
        while self._bases:
            await self._bases.popitem()[1].backend.close()

    @property
    def loaded(self) -> set[str]:
        return set(self._bases)

    async def unload(self, base: str) -> None:
        await self._bases.pop(base).backend.close()
        return_freed_memory()

    @asynccontextmanager
    async def borrowing(self) -> AsyncIterator[None]:
        """Models that are opened inside are freed at its end."""
        before = self.loaded
        yield
        for base in self.loaded - before:
            await self.unload(base)

    def forget(self) -> None:
        for model in self._bases.values():
            model.backend.forget()

    async def open(self, source: str | Path) -> LocalModel:
        """A Hugging Face name, or a model or adapter folder."""
        base = base_of(source)
        if base not in self._bases:
            await self._start(base, self._settings.vllm.urls.get(base, ()))
        shared = self._bases[base]
        if adapter_config(source) is None:
            return shared
        self._adapters += 1
        model = LocalModel(shared.backend, f"adapter{self._adapters}", shared.tokens)
        await model.update(Path(source))
        return model

    async def open_trained(self, folder: Path) -> LocalModel:
        """Weights that will change. Full ones overwrite only replicas that are listed for that."""
        if self._name == "vllm" and self._spare and adapter_config(folder) is None:
            urls, self._spare = self._spare, ()
            await self._start(str(folder), urls)
            await self._bases[str(folder)].update(folder)
        return await self.open(folder)

    async def _start(self, base: str, urls: Sequence[str]) -> None:
        renderer = Renderer(load_tokenizer(base))
        backend: Backend
        if base.endswith(INT8) and (self._name, device_of(self._hardware).type) != ("torch", "cpu"):
            log.warning("%s is loaded as published: int8 is for the torch backend on a CPU.", base)
        if self._name == "torch":
            backend = TorchBackend(base, renderer, self._hardware, self._settings)
        else:
            from coa_core.models.vllm.backend import VllmBackend  # needs aiohttp

            backend = await VllmBackend.start(
                base.removesuffix(INT8), urls, renderer, self._hardware, self._settings
            )
        self._bases[base] = LocalModel(backend, "", renderer)
