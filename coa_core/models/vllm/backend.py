"""Samples token ids from one or more vLLM replicas of a base model."""

import asyncio
import uuid
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from coa_core.models.loading import (
    context_of,
    device_of,
    dtype_of,
    load_config,
    return_freed_memory,
)
from coa_core.models.rendering import Renderer
from coa_core.models.settings import INT8, Hardware, Placement, SamplerSettings
from coa_core.models.shapes import shape_of
from coa_core.models.vllm.placement import USABLE, Gpus, ServedModel, place
from coa_core.models.vllm.server import Replicas, arguments
from coa_core.system.errors import Outage, UserError
from coa_core.system.processes import all_gather, barrier
from coa_core.system.progress import count_work
from coa_core.types import Sample, Sampling

_REQUESTS_PER_REPLICA = 256  # what vLLM runs at once by default; more would only use up sockets


class VllmBackend:
    """Under torchrun, all processes must call every method except `sample` together."""

    exact = False

    def __init__(
        self, replicas: Replicas, placement: Placement, renderer: Renderer, context: int
    ) -> None:
        self.replicas, self.placement, self.versions = replicas, placement, {"": 0}
        self._load = Counter(dict.fromkeys(replicas.urls, 0))
        self._renderer, self._context = renderer, context
        self._names: dict[str, str] = {}  # adapter -> the name of its newest version on the server
        self._slots = asyncio.Semaphore(_REQUESTS_PER_REPLICA * len(replicas.urls))
        self._asleep = False

    @classmethod
    async def start(
        cls,
        base: str,
        urls: Sequence[str],
        renderer: Renderer,
        hardware: Hardware,
        settings: SamplerSettings,
        beside: Iterable[Placement],
    ) -> Self:
        """Use the running replicas at `urls`, or with none start servers `beside` the others."""
        context, vllm = context_of(load_config(base), settings.context_tokens), settings.vllm
        placement = Placement(sleep=vllm.wish(base).sleep)
        if urls:
            replicas = Replicas.running(urls)
        else:
            if device_of(hardware).type == "cuda":
                itemsize = dtype_of(hardware).itemsize
                served = ServedModel(base, shape_of(base), itemsize, context, vllm.wish(base))
                placement = _completed(served, beside)
            flags = arguments(base.removesuffix(INT8), context, hardware, vllm, placement)
            replicas = await Replicas.start(base, flags, placement, vllm)
        try:
            backend = cls(replicas, placement, renderer, context)
            await backend._handshake()
        except BaseException:
            replicas.stop()
            raise
        return backend

    async def _handshake(self) -> None:
        call = self.replicas.call
        served = [(await call(url, "/v1/models", method="GET"))["data"][0] for url in self._load]
        if len({model["id"] for model in served}) > 1:
            raise UserError(
                "The replicas of one model in sampler.vllm.urls serve different models."
            )
        self._names[""] = served[0]["id"]
        self._context = min(self._context, *(model["max_model_len"] for model in served))

    async def sample(self, adapter: str, tokens: Sequence[int], settings: Sampling) -> Sample:
        room = min(settings.max_tokens, self._context - len(tokens))
        if room <= 0:
            return Sample([], [], "length", self.versions[adapter])
        body = {
            "model": self._names[adapter],
            "prompt": list(tokens),
            "max_tokens": room,
            "temperature": settings.temperature,
            "seed": settings.seed,
            # The server would also stop at white space that opens the reply.
            "stop": [stop for stop in settings.stop if not stop.isspace()],
            "stop_token_ids": sorted(self._renderer.ends),
            "logprobs": 0,
            "return_token_ids": True,
            # Left out, these would come from the model's generation config.
            **{"top_p": 1.0, "top_k": 0, "min_p": 0.0, "repetition_penalty": 1.0},
        }
        if settings.allowed:
            body["allowed_token_ids"] = settings.allowed
        async with self._slots:
            url = min(self._load, key=self._load.__getitem__)
            self._load[url] += 1
            try:
                reply = await self.replicas.call(url, "/v1/completions", body)
            finally:
                self._load[url] -= 1
        choice = reply["choices"][0]
        sampled = choice["token_ids"]
        # The engine can run a few tokens past a stop string before the server notices it.
        while self._renderer.stops(sampled[:-1], settings.stop):
            sampled = sampled[:-1]
        count_work(calls=1, tokens=len(sampled))
        finish = self._renderer.finish(sampled, settings.stop)
        logprobs = choice["logprobs"]["token_logprobs"][: len(sampled)]
        return Sample(sampled, logprobs, finish or "length", self.versions[adapter])

    async def load(self, adapter: str, folder: Path) -> None:
        path, command = str(folder.resolve()), self.replicas.command
        if adapter:  # under an old name the server could answer from its old cache
            name = f"{adapter}-{all_gather(uuid.uuid4().hex)[0]}"
            await command("/v1/load_lora_adapter", {"lora_name": name, "lora_path": path})
            if earlier := self._names.get(adapter):
                await command("/v1/unload_lora_adapter", {"lora_name": earlier})
            self._names[adapter] = name
        else:
            reload = {"method": "reload_weights", "kwargs": {"weights_path": path}}
            await command("/collective_rpc", reload)
            if not all(reply["success"] for reply in await command("/reset_prefix_cache")):
                raise Outage("vLLM kept the cache of the old weights: another client is using it.")
        self.versions[adapter] = self.versions.get(adapter, -1) + 1

    def forget(self) -> None:
        """Does nothing, because vLLM's batches depend on timing anyway."""

    async def sleep(self) -> None:
        if self.placement.sleep and not self._asleep:
            self._asleep = True
            await self.replicas.command("/sleep?level=1")

    async def wake(self) -> None:
        if self._asleep:
            return_freed_memory()
            barrier()  # every learner has handed its memory back
            await self.replicas.command("/wake_up")
            self._asleep = False

    async def close(self) -> None:
        """After a failure the other processes may be gone, so this waits for none of them."""
        replicas = self.replicas
        replicas.stop()
        for url in () if replicas.servers else replicas.commanded:
            with suppress(Outage):  # leave the user's replica as it was, if it is still there
                if self._asleep:
                    await replicas.call(url, "/wake_up")
                for name in (name for adapter, name in self._names.items() if adapter):
                    await replicas.call(url, "/v1/unload_lora_adapter", {"lora_name": name})


def _completed(model: ServedModel, others: Iterable[Placement]) -> Placement:
    """Fills in a placement that no stage's plan has fixed, with little spare memory."""
    wish = model.wish
    if wish.gpus and wish.tensor_parallel and wish.gpu_memory:
        return wish
    gpus = Gpus.present()
    room = dict.fromkeys(range(gpus.count), USABLE * gpus.size)
    for other in others:
        for gpu in other.gpus or ():
            room[gpu] -= (other.gpu_memory or 0) * gpus.size
    return place([model], room, gpus.size, spread=False)[model.name]
