"""The vLLM servers of one base model. Every process samples from them, and one commands each."""

import asyncio
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from coa_core.models.settings import Placement, VllmSettings
from coa_core.models.vllm.server import Server
from coa_core.net import http
from coa_core.system.collectives import all_gather
from coa_core.system.errors import Outage, UserError
from coa_core.system.processes import local_rank, node, rank, world


@dataclass(frozen=True)
class Replicas:
    urls: Sequence[str]
    commanded: Sequence[str]  # by this process
    servers: Sequence[Server] = ()  # that this process has started

    @classmethod
    def running(cls, urls: Sequence[str]) -> Self:
        """With fewer replicas than processes, some share one."""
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
        """It has been carried out on every replica when it returns, in every process."""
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
