"""The pool's members as chat models: loaded when needed, cached by what they are, and priced."""

import importlib.util
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

from coa_core.models.identity import identity_of
from coa_core.models.remote.endpoint import Price
from coa_core.models.remote.model_list import Replicas
from coa_core.models.residency import ResidentModels
from coa_core.net.cache import Cache
from coa_core.rollouts.agent import Agent
from coa_core.rollouts.agent_prompts import agent_messages
from coa_core.runtime import paths
from coa_core.runtime.checkpoints import OWN, Checkpoint, checkpoint_named
from coa_core.runtime.resources import Runtime
from coa_core.system.sealed import digest_of
from coa_core.types import Chat, Message, Reply, Sampling
from coa_core.xmas.pool import PoolParams

_TOKENS = Price(input=1e6, output=1e6)
# Raise this when a change to the code makes local models reply differently to the same request.
_SAMPLER_VERSION = "0.2.0"


@dataclass(frozen=True)
class LocalMember:
    """A pipeline's checkpoint comes with its tools."""

    source: str
    checkpoint: Checkpoint | None
    residents: ResidentModels
    params: PoolParams
    runtime: Runtime

    async def reply(self, messages: Sequence[Message], settings: Sampling) -> Reply:
        model = await self.residents.get(self.source)
        if self.checkpoint is None:
            return await model.reply(messages, settings)
        agent = Agent(model, self.runtime.tools, self.params.agent, self.checkpoint.distilled)
        return await agent.reply(messages, settings)

    def identity(self) -> list[object]:
        """All that a reply depends on, beside its request."""
        params, tools = self.params, self.runtime.tools
        facts = [
            _SAMPLER_VERSION,
            identity_of(self.source),
            asdict(params.hardware),
            params.sampler.context_tokens,
        ]
        if self.checkpoint is None:
            return facts
        modules = (each.path.partition(":")[0] for each in params.tools.custom.values())
        specs = filter(None, map(importlib.util.find_spec, modules))
        return [
            *facts,
            agent_messages("", tools.tags, None if self.checkpoint.distilled else tools),
            params.model_dump(mode="json", include={"agent", "tools", "sandbox"}),
            [digest_of(path) for path in (paths.INDEX, *(Path(s.origin or "-") for s in specs))],
        ]


class CachedChat:
    def __init__(self, model: Chat, identity: object, folder: Path) -> None:
        self._model, self._identity = model, identity
        self._cache = Cache(folder / "replies", Reply)

    async def reply(self, messages: Sequence[Message], settings: Sampling) -> Reply:
        key = [self._identity, messages, settings.cache_key]
        return await self._cache.get(key, partial(self._model.reply, messages, settings))


@dataclass(frozen=True)
class Priced:
    model: Chat
    price: Price

    async def reply(self, messages: Sequence[Message], settings: Sampling) -> Reply:
        reply = await self.model.reply(messages, settings)
        return replace(reply, cost=self.price.of(reply.prompt_tokens, reply.generated_tokens))


async def open_members(
    params: PoolParams, runtime: Runtime, names: Iterable[str], live: bool = False
) -> dict[str, Chat]:
    """`live` members answer users: they are all loaded at once, and local ones are not cached."""
    pool, members = params.xmas, dict[str, Chat]()
    residents = ResidentModels(runtime.host, len(pool.members) if live else pool.resident)
    for name in dict.fromkeys(names):
        model: Chat
        match entry := pool.members[name]:
            case list():
                model = Replicas(entry, paths.CACHE)
            case str():
                own = checkpoint_named(entry) if entry in OWN else None
                model = local = LocalMember(
                    own.source if own else entry, own, residents, params, runtime
                )
                if live:
                    await residents.get(local.source)
                else:
                    model = CachedChat(local, local.identity(), paths.CACHE)
            case _:
                model = await runtime.chat(entry)
        members[name] = Priced(model, pool.prices.get(name, _TOKENS))
    return members
