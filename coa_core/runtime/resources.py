"""The models and tools of a stage, built from its params and closed when it ends."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from coa_core.graders.agreement import Agreement
from coa_core.models.host import Host
from coa_core.models.remote.chat import RemoteChat
from coa_core.models.remote.endpoint import Endpoint
from coa_core.models.settings import BackendName, Hardware, SamplerSettings
from coa_core.rollouts.toolbox import Toolbox
from coa_core.runtime import paths
from coa_core.runtime.episode_cache import EpisodeCache
from coa_core.runtime.params import RuntimeParams
from coa_core.sandbox.runner import Sandbox
from coa_core.sql.catalogue import Catalogue
from coa_core.tools.environment import Environments, SimulatedUser
from coa_core.tools.functions import CustomTool
from coa_core.tools.python import PythonTool
from coa_core.tools.retrieve import RetrieveSearch
from coa_core.tools.search import LocalSearch
from coa_core.tools.sql import Databases
from coa_core.types import Chat, Grader, Tool


class Runtime:
    tools: Toolbox

    def __init__(self, params: RuntimeParams, backend: BackendName, host: Host) -> None:
        self.params, self.backend, self.host = params, backend, host
        self.episodes = EpisodeCache(params, backend)
        self.sandbox = Sandbox(params.sandbox)
        self.databases = Catalogue(params.tools.sql) if params.tools.sql else None
        self._settings = params.tools
        self._remote: dict[Endpoint, RemoteChat] = {}

    async def chat(self, model: str | Endpoint) -> Chat:
        if isinstance(model, str):
            return await self.host.open(model)
        if model not in self._remote:  # one client an endpoint, so its concurrency limit holds
            self._remote[model] = RemoteChat(model, paths.cache())
        return self._remote[model]

    async def open_tools(self, servers: AsyncExitStack) -> None:
        settings = self._settings
        tools = self._search(settings.top_k)
        if settings.web:
            from coa_core.tools.web.crawl import CrawlPage
            from coa_core.tools.web.search import WebSearch

            summariser = await self.chat(settings.summariser) if settings.summariser else None
            tools.append(WebSearch(settings.web, paths.cache()))
            tools.append(CrawlPage(settings.web, paths.cache(), summariser))
        if settings.python:
            tools.append(PythonTool(self.sandbox))
        tools += (CustomTool(tag, each) for tag, each in settings.custom.items())
        for name, server in settings.mcp.items():
            from coa_core.tools.mcp_servers import open_mcp

            tools += await servers.enter_async_context(open_mcp(name, server))
        self.tools = Toolbox(tools, room := settings.max_observation_chars)
        if settings.sql and self.databases:
            self.tools = Databases(self.databases, settings.sql, tools, room)
        if settings.environment:
            user = None
            if own := settings.user:
                model = await self.chat(own.model)
                user = SimulatedUser(model, own.column, own.max_tokens, own.temperature)
            self.tools = Environments(settings.environment, tools, room, user)

    def agreement(self, grader: Grader) -> Agreement:
        return Agreement(grader, self.sandbox, self.databases)

    def passages(self, count: int | None) -> Toolbox:
        """The corpus search alone, with as much room for each passage as an agent's has."""
        settings = self._settings
        room = settings.max_observation_chars * (count or settings.top_k) // settings.top_k
        return Toolbox(self._search(count or settings.top_k), room)

    def _search(self, top_k: int) -> list[Tool]:
        settings = self._settings
        if settings.wiki and (url := settings.retrieve_url):
            return [RetrieveSearch(url, top_k, settings.retrieve_timeout_s)]
        indexed = settings.wiki and (self.params.index / "meta.json").is_file()
        return [LocalSearch(self.params.index, top_k)] if indexed else []


@asynccontextmanager
async def open_runtime(params: RuntimeParams, backend: BackendName) -> AsyncIterator[Runtime]:
    async with Host(backend, params.hardware, params.sampler) as host, AsyncExitStack() as servers:
        runtime = Runtime(params, backend, host)
        await runtime.open_tools(servers)
        yield runtime


@asynccontextmanager
async def open_chat(
    model: str | Endpoint, backend: BackendName, hardware: Hardware, sampler: SamplerSettings
) -> AsyncIterator[Chat]:
    """One model, without tools."""
    async with Host(backend, hardware, sampler) as host:
        yield await host.open(model) if isinstance(model, str) else RemoteChat(model, paths.cache())
