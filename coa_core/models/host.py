"""The local models of one stage. Adapters on one base share a backend, and all close together."""

import logging
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Protocol, Self

from coa_core.models.engine.backend import TorchBackend
from coa_core.models.folders import adapter_config, base_of, refuse_other_base
from coa_core.models.loading import has_int8, load_tokenizer, precision_of, return_freed_memory
from coa_core.models.quantised import takes_adapters_in_int8
from coa_core.models.rendering import Renderer
from coa_core.models.settings import INT8, BackendName, Hardware, Placement, SamplerSettings
from coa_core.rollouts.episode import fixed_length
from coa_core.rollouts.prompting import choose
from coa_core.system.concurrency import Gate, current_lockstep
from coa_core.system.processes import MemoryFolders, all_gather, local_world, rank, world
from coa_core.types import Message, Reply, Sample, Sampling

log = logging.getLogger(__name__)


class Backend(Protocol):
    """Serves one base model. The adapter named "" is the base itself."""

    exact: bool  # whether it computes log-probabilities with the learner's arithmetic
    versions: dict[str, int]  # by adapter: how often its weights have changed

    async def sample(self, adapter: str, tokens: Sequence[int], settings: Sampling) -> Sample: ...

    async def load(self, adapter: str, folder: Path) -> None: ...

    def forget(self) -> None:
        """Drops cached state between batches, so earlier work cannot affect later rounding."""

    async def sleep(self) -> None:
        """Leave the GPU to the learner until `wake`."""

    async def wake(self) -> None: ...

    async def close(self) -> None: ...


@dataclass(frozen=True)
class LocalModel:
    """One set of weights, which implements both `Sampler` and `Chat`."""

    backend: Backend
    adapter: str
    tokens: Renderer
    continues_replies = True

    async def sample(self, tokens: Sequence[int], settings: Sampling) -> Sample:
        return await self.backend.sample(self.adapter, tokens, settings)

    async def reply(self, messages: Sequence[Message], settings: Sampling) -> Reply:
        """Assistant messages at the end are the start of the reply, which the model continues."""
        asked = 1 + max(at for at, each in enumerate(messages) if each["role"] != "assistant")
        prompt = self.tokens.prompt(messages[:asked])
        begun = [self.tokens.encode(each["content"]) for each in messages[asked:]]
        if begun[1:]:
            fixed = len(prompt) + sum(map(len, begun[:-1]))
        else:
            fixed = fixed_length(self.tokens, messages[:asked], prompt)
        prompt += chain(*begun)
        if settings.choices:
            choice, drawn = await choose(self, prompt, settings)
            return Reply(choice, len(prompt), drawn, False, fixed)
        sample = await self.sample(prompt, settings)
        trace, _, text = self.tokens.decode(sample.tokens).rpartition("</think>")
        counts, trace = (len(prompt), len(sample.tokens)), trace.replace("<think>", "").strip()
        reply = Reply(settings.cut(text), *counts, sample.finish == "length", fixed)
        return replace(reply, reasoning=trace, logprob=sum(sample.logprobs))

    @property
    def version(self) -> int:
        return self.backend.versions[self.adapter]

    async def update(self, folder: Path) -> None:
        await self.backend.load(self.adapter, folder)


class Host:
    def __init__(self, backend: BackendName, hardware: Hardware, settings: SamplerSettings) -> None:
        self._name, self._hardware, self._settings = backend, hardware, settings
        self._bases: dict[str, LocalModel] = {}
        self._placements: dict[str, Placement] = {}
        self._adapters, self._memory = 0, MemoryFolders()
        self._spare = settings.vllm.urls.get("trained", ())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Free every model. The host can open others afterwards."""
        while self._bases:
            await self._bases.popitem()[1].backend.close()
        self._memory.remove()

    @property
    def loaded(self) -> set[str]:
        return set(self._bases)

    async def unload(self, base: str) -> None:
        await self._bases.pop(base).backend.close()
        return_freed_memory()

    @asynccontextmanager
    async def borrowing(self) -> AsyncIterator[None]:
        """Unloads, on exit, the base models that were opened inside the block."""
        before = self.loaded
        yield
        for base in self.loaded - before:
            await self.unload(base)

    def forget(self) -> None:
        for model in self._bases.values():
            model.backend.forget()

    async def sleep(self) -> None:
        for model in self._bases.values():
            await model.backend.sleep()

    async def wake(self) -> None:
        for model in self._bases.values():
            await model.backend.wake()

    async def open(self, source: str | Path, in_int8: bool = False) -> LocalModel:
        """Opens a model by its Hugging Face name, or a model or adapter folder."""
        base, adapter = base_of(source) + INT8 * in_int8, adapter_config(source)
        if base not in self._bases:
            urls = self._settings.vllm.urls.get(base, ())
            await self._start(base, urls, adapter["r"] if adapter else 1)
        shared = self._bases[base]
        if adapter is None:
            return shared
        refuse_other_base(source)
        self._adapters += 1
        model = LocalModel(shared.backend, f"adapter{self._adapters}", shared.tokens)
        await model.update(Path(source))
        return model

    async def open_trained(self, folder: Path, corrected: bool) -> LocalModel:
        """Opens weights for training. Full ones overwrite only the `trained` replicas.

        An adapter's base may be in int8 if the loss is `corrected` for the sampler's rounding.
        """
        is_adapter = adapter_config(folder) is not None
        if self._name == "torch" and is_adapter and corrected:
            rounds = precision_of(self._hardware) == "int8"
            return await self.open(folder, rounds and takes_adapters_in_int8(base_of(folder)))
        if self._name == "vllm" and self._spare and not is_adapter:
            urls, self._spare = self._spare, ()
            await self._start(str(folder), urls)
            await self._bases[str(folder)].update(folder)
        return await self.open(folder)

    def handover(self, saved: Path) -> Path:
        """Returns a folder for later versions of the weights in `saved`. It is in memory if they
        are large and every sampler can see it there, and otherwise it is `saved` itself."""
        size = sum(file.stat().st_size for file in saved.iterdir())
        elsewhere = world() > local_world() or (self._name == "vllm" and self._settings.vllm.urls)
        folder = None if elsewhere or rank() else self._memory.reserve(size)
        return all_gather(folder)[0] or saved

    async def _start(self, base: str, urls: Sequence[str], lora_rank: int = 1) -> None:
        renderer = Renderer(load_tokenizer(base))
        backend: Backend
        if base.endswith(INT8) and not (self._name == "torch" and has_int8(self._hardware)):
            log.warning("%s is loaded as published: int8 needs the torch backend on x86.", base)
        if self._name == "torch":
            backend = TorchBackend(base, renderer, self._hardware, self._settings)
        else:
            from coa_core.models.vllm.backend import VllmBackend  # needs aiohttp

            vllm = self._settings.vllm
            vllm = replace(vllm, max_lora_rank=max(vllm.max_lora_rank, lora_rank))
            settings = replace(self._settings, vllm=vllm)
            beside = [each for name, each in self._placements.items() if name in self._bases]
            backend = await VllmBackend.start(
                base, urls, renderer, self._hardware, settings, beside
            )
            self._placements[base] = backend.placement
        self._bases[base] = LocalModel(backend, "", renderer)


class ResidentModels:
    """At most `resident` base models are loaded, beside those that the host had before.

    A call to another one waits until all work waits, so each load serves as many calls as it can
    and no model is ever taken from under an episode.
    """

    def __init__(self, host: Host, resident: int) -> None:
        self._host, self._resident, self._pinned = host, resident, host.loaded
        self._open: dict[str, LocalModel] = {}
        self._wanted: dict[str, Gate] = {}

    async def get(self, source: str) -> LocalModel:
        """Returns the model, which is valid until the caller next waits for one to load."""
        while source not in self._open:
            gate = self._wanted.setdefault(source, Gate())
            if (lockstep := current_lockstep.get()) is None:
                await self._swap()
            else:
                lockstep.when_idle(self._swap)
                await gate.wait()
        return self._open[source]

    async def _swap(self) -> None:
        demand = Counter[str]()
        for source, gate in sorted(self._wanted.items()):
            demand[base_of(source)] += len(gate.waiting)
        bases = [base for base, _ in demand.most_common(self._resident)]
        gates = {s: self._wanted.pop(s) for s in sorted(self._wanted) if base_of(s) in bases}
        error = None
        try:
            await self._make_room(bases)
            for source in gates:
                self._open[source] = await self._host.open(source)
        except Exception as failure:  # raised in the callers, which would wait for ever
            if current_lockstep.get() is None:
                raise
            error = failure
        for gate in gates.values():
            gate.open(error)
        if self._wanted and (lockstep := current_lockstep.get()):
            lockstep.when_idle(self._swap)

    async def _make_room(self, bases: list[str]) -> None:
        spare = sorted(self._host.loaded - self._pinned - set(bases))
        for base in spare[self._resident - len(set(bases) - self._pinned) :]:
            self._open = {s: model for s, model in self._open.items() if base_of(s) != base}
            await self._host.unload(base)
