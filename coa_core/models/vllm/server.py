"""The vLLM servers of one base model. Those that a stage starts are on loopback and end with it."""

import asyncio
import importlib.util
import json
import os
import re
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from coa_core.models.loading import dtype_of
from coa_core.models.settings import Hardware, Placement, VllmSettings
from coa_core.net import http
from coa_core.system.errors import Outage, UserError
from coa_core.system.processes import Child, all_gather, free_port, local_rank, node, rank, world
from coa_core.system.secrets import resolved, scrubbed

_LOGS = Path(".coa/logs")
_LORA_RANKS = (1, 8, 16, 32, 64, 128, 256, 320, 512)
_TORCHRUN = ("RANK", "LOCAL_", "WORLD_SIZE", "MASTER_", "GROUP_", "ROLE_", "TORCHELASTIC_")
_ENVIRONMENT = {
    "VLLM_ALLOW_RUNTIME_LORA_UPDATING": "True",
    "VLLM_SERVER_DEV_MODE": "1",  # the sleep and weight routes
    "VLLM_MAX_STOP_STRINGS": "1024",  # an agent has one for each tool
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_NO_USAGE_STATS": "1",
}


def lora_rank_for(rank: int) -> int:
    if rank > _LORA_RANKS[-1]:
        raise UserError(
            f"vLLM takes adapters up to rank {_LORA_RANKS[-1]}, and not {rank}. Lower lora_rank, "
            "or set it to null for all weights."
        )
    return min(each for each in _LORA_RANKS if each >= rank)


def arguments(
    base: str, context: int, hardware: Hardware, vllm: VllmSettings, placement: Placement
) -> list[str]:
    options = {
        "model": base,
        "host": "127.0.0.1",
        "dtype": str(dtype_of(hardware)).removeprefix("torch."),
        "max-model-len": context,
        "generation-config": "vllm",  # else the model's own top-k and top-p would apply
        "logprobs-mode": "processed_logprobs",  # else they would ignore the temperature
        "max-lora-rank": lora_rank_for(vllm.max_lora_rank),
        "max-loras": vllm.max_loras,
        "gpu-memory-utilization": placement.gpu_memory,
        "tensor-parallel-size": placement.tensor_parallel,
    }
    flags = [f"--{name}={value}" for name, value in options.items() if value is not None]
    own = resolved(vllm.args, "sampler.vllm.args")
    return [*flags, "--enable-lora", *["--enable-sleep-mode"] * bool(placement.sleep), *own]


class Server:
    def __init__(
        self, python: str | None, arguments: list[str], gpus: Sequence[int], name: str
    ) -> None:
        if python is None and importlib.util.find_spec("vllm") is None:
            raise UserError(
                "A stage has `backend: vllm`, but vLLM is not installed. Install the `vllm` extra, "
                "or set sampler.vllm.python or sampler.vllm.urls."
            )
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        _LOGS.mkdir(parents=True, exist_ok=True)
        label = "-".join(["vllm", re.sub(r"\W+", "-", name)[-100:], *map(str, [node(), *gpus[:1]])])
        self._log = _LOGS / f"{label}.log"
        command = [python or sys.executable, "-m", "vllm.entrypoints.launchers.api_server.entry"]
        with self._log.open("w") as log:
            self._child = Child([*command, f"--port={port}", *arguments], _environment(gpus), log)
        self._process = self._child.process

    async def ready(self, timeout_s: float) -> None:
        deadline = time.monotonic() + timeout_s
        while self._process.poll() is None and time.monotonic() < deadline:
            with suppress(http.HttpError):
                await http.request(
                    "GET", f"{self.url}/health", timeout_s=5, retries=0, max_bytes=99
                )
                return
            await asyncio.sleep(1)
        late = self._process.poll() is None
        cause = f"did not start in {timeout_s:g} s (sampler.vllm.startup_s)" if late else "exited"
        raise UserError(f"The vLLM server {cause}. {self.trouble}")

    @property
    def trouble(self) -> str:
        cause = scrubbed(_root_cause(self._log.read_text(errors="replace")))
        return f"Its log, {self._log}, says:\n{cause}"

    def stop(self) -> None:
        self._child.stop()


@dataclass(frozen=True)
class Replicas:
    urls: Sequence[str]
    commanded: Sequence[str]  # the URLs that this process sends commands to
    servers: Sequence[Server] = ()  # the servers that this process has started

    @classmethod
    def running(cls, urls: Sequence[str]) -> Self:
        """Shares running replicas among the processes. If there are too few, some share one."""
        urls = [url.rstrip("/").removesuffix("/v1") for url in urls]
        return cls(urls[rank() % len(urls) :: world()], urls[rank() :: world()])

    @classmethod
    async def start(
        cls, name: str, arguments: list[str], placement: Placement, settings: VllmSettings
    ) -> Self:
        """The first process of each node starts that node's servers."""
        servers: list[Server] = []
        try:
            for gpus in () if local_rank() else placement.replicas:
                servers.append(Server(settings.python, arguments, gpus, name))
            for server in servers:
                await server.ready(settings.startup_s)
            own = [server.url for server in servers]
            urls = [url for at, each in all_gather((node(), own)) if at == node() for url in each]
        except BaseException:
            cls((), (), servers).stop()
            raise
        turn = local_rank() % len(urls)  # so that the processes do not all begin with one replica
        return cls([*urls[turn:], *urls[:turn]], own, servers)

    def stop(self) -> None:
        for server in self.servers:
            server.stop()

    async def command(self, route: str, body: object = None) -> list[Any]:
        """Runs a command on every replica. No process returns until all replicas are done."""
        replies = await asyncio.gather(*(self.call(url, route, body) for url in self.commanded))
        return [reply for each in all_gather(replies) for reply in each]

    async def call(self, url: str, route: str, body: object = None, method: str = "POST") -> Any:
        try:
            reply = await http.request(
                method, url + route, json=body, timeout_s=3600, retries=3, max_bytes=1 << 28
            )
        except http.HttpError as error:
            if error.status in (400, 404, 405):
                advice = "See docs/vllm.md for the settings that a server needs."
                raise UserError(f"vLLM refused: {error}\n{advice}") from error
            if server := next((each for each in self.servers if each.url == url), None):
                raise Outage(f"The vLLM server failed: {error}\n{server.trouble}") from error
            raise
        return json.loads(reply) if reply.startswith(b"{") else None


def _root_cause(log: str) -> str:
    """Returns the log's first exceptions, the engine's. The API server's only point to them."""
    lines = [line for line in log.splitlines() if " WARNING " not in line]
    raised = re.findall(r"(?:^|[\])] )([\w.]*(?:Error|Exception): .*)", "\n".join(lines), re.M)
    return "\n".join(list(dict.fromkeys(raised))[:3] or lines[-10:])[:4000]


def _environment(gpus: Sequence[int]) -> dict[str, str]:
    """Returns a server's environment. `gpus` index the GPUs that this process sees."""
    env = {k: v for k, v in os.environ.items() if not k.startswith(_TORCHRUN)} | _ENVIRONMENT
    env.pop("VLLM_API_KEY", None)  # It is for another server, and this one would refuse us.
    if gpus:
        visible = env.get("CUDA_VISIBLE_DEVICES")
        ids = [visible.split(",")[gpu] if visible else str(gpu) for gpu in gpus]
        env["CUDA_VISIBLE_DEVICES"] = ",".join(ids)
    return env
