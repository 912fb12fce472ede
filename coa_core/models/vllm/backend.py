"""Token ids in and out of one or more vLLM replicas of a base model."""

import asyncio
import json
import uuid
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import torch

from coa_core.models.loading import context_of, load_config
from coa_core.models.rendering import Renderer
from coa_core.models.settings import Hardware, SamplerSettings
from coa_core.models.vllm.server import Server, arguments
from coa_core.net import http
from coa_core.system.errors import Outage, UserError
from coa_core.system.processes import rank, world
from coa_core.system.progress import count_work
from coa_core.types import Sample, Sampling

_REQUESTS_A_REPLICA = 256  # what vLLM runs at once by default; more would only use up sockets


class VllmBackend:
    exact = False

    def __init__(self, urls: Sequence[str], renderer: Renderer, context: int, sleeps: bool) -> None:
        self._load = Counter({url.rstrip("/").removesuffix("/v1"): 0 for url in urls})
        self._renderer, self._context, self._sleeps = renderer, context, sleeps
        self._server: Server | None = None
        self._names: dict[str, str] = {}  # adapter -> the name of its newest version on the server
        self._versions = {"": 0}
        self._room = asyncio.Semaphore(_REQUESTS_A_REPLICA * len(urls))
        self._waking = asyncio.Lock()
        self._asleep = False

    @classmethod
    async def start(
        cls,
        base: str,
        urls: Sequence[str],
        renderer: Renderer,
        hardware: Hardware,
        settings: SamplerSettings,
    ) -> Self:
        """Use the running replicas at `urls`, or with none start a server."""
        context = context_of(load_config(base), settings.context_tokens)
        server, urls = None, share_of(urls, rank(), world())
        if not urls:
            server = Server(settings.vllm.python, arguments(base, context, hardware, settings))
        try:
            backend = cls([server.url] if server else urls, renderer, context, settings.vllm.sleep)
            backend._server = server
            if server:
                await server.ready(settings.vllm.startup_s)
            await backend._meet()
        except BaseException:
            if server:
                server.stop()
            raise
        return backend

    async def _meet(self) -> None:
        served = [(await _call(url, "/v1/models", method="GET"))["data"][0] for url in self._load]
        if len({model["id"] for model in served}) > 1:
            raise UserError(
                "The replicas of one model in sampler.vllm.urls serve different models."
            )
        self._names[""] = served[0]["id"]
        self._context = min(self._context, *(model["max_model_len"] for model in served))

    async def sample(self, adapter: str, tokens: Sequence[int], settings: Sampling) -> Sample:
        room = min(settings.max_tokens, self._context - len(tokens))
        if room <= 0:
            return Sample([], [], "length", self._versions[adapter])
        await self._wake()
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
        async with self._room:
            url = min(self._load, key=self._load.__getitem__)
            self._load[url] += 1
            try:
                choice = (await _call(url, "/v1/completions", body))["choices"][0]
            finally:
                self._load[url] -= 1
        sampled = choice["token_ids"]
        # The engine can run a few tokens past a stop string before the server notices it.
        while self._renderer.stops(sampled[:-1], settings.stop):
            sampled = sampled[:-1]
        count_work(calls=1, tokens=len(sampled))
        finish = self._renderer.finish(sampled, settings.stop)
        logprobs = choice["logprobs"]["token_logprobs"][: len(sampled)]
        return Sample(sampled, logprobs, finish or "length", self._versions[adapter])

    async def load(self, adapter: str, folder: Path) -> None:
        await self._wake()
        path = str(folder.resolve())
        if adapter:  # under an old name the server could answer from its old cache
            name = f"{adapter}-{uuid.uuid4().hex}"
            await self._tell_all("/v1/load_lora_adapter", {"lora_name": name, "lora_path": path})
            await self._unload(adapter)
            self._names[adapter] = name
        else:
            reload = {"method": "reload_weights", "kwargs": {"weights_path": path}}
            await self._tell_all("/collective_rpc", reload)
            if not all(reply["success"] for reply in await self._tell_all("/reset_prefix_cache")):
                raise Outage("vLLM kept the cache of the old weights: another client is using it.")
        self._versions[adapter] = self._versions.get(adapter, -1) + 1

    def forget(self) -> None:
        """vLLM's batches depend on timing anyway."""

    async def sleep(self) -> None:
        if self._sleeps and not self._asleep:
            await self._tell_all("/sleep?level=1")
            self._asleep = True

    async def close(self) -> None:
        if self._server:
            self._server.stop()
            return
        with suppress(Outage):  # leave the user's replicas as they were, if they are still there
            await self._wake()
            for adapter in filter(None, list(self._names)):
                await self._unload(adapter)

    async def _wake(self) -> None:
        async with self._waking:
            if self._asleep:
                torch.cuda.empty_cache()
                await self._tell_all("/wake_up")
                self._asleep = False

    async def _unload(self, adapter: str) -> None:
        if adapter in self._names:
            await self._tell_all("/v1/unload_lora_adapter", {"lora_name": self._names.pop(adapter)})

    async def _tell_all(self, route: str, body: object = None) -> list[Any]:
        return await asyncio.gather(*(_call(url, route, body) for url in self._load))


def share_of(urls: Sequence[str], rank: int, world: int) -> Sequence[str]:
    """One process's replicas. With fewer replicas than processes, some share one."""
    return urls[rank % len(urls) :: world] if urls else ()


async def _call(url: str, route: str, body: object = None, method: str = "POST") -> Any:
    try:
        reply = await http.request(
            method, url + route, json=body, timeout_s=3600, retries=3, max_bytes=1 << 28
        )
    except http.HttpError as error:
        if error.status in (400, 404, 405):
            raise UserError(f"vLLM refused: {error}\nSee docs/vllm.md for its settings.") from error
        raise
    return json.loads(reply) if reply.startswith(b"{") else None
