"""The pool's members as chat models: loaded when needed, cached by what they are, and priced."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from coa_core.models.identity import identity_of
from coa_core.models.remote.model_list import ReplicatedChat
from coa_core.models.residency import ResidentModels
from coa_core.net.cache import Cache
from coa_core.rollouts.agent import Agent
from coa_core.rollouts.agent_prompts import agent_messages
from coa_core.rollouts.prompting import instructed
from coa_core.runtime import paths
from coa_core.runtime.checkpoints import Checkpoint
from coa_core.runtime.identity import tool_digests
from coa_core.runtime.model_names import as_trained, trained_agent
from coa_core.runtime.resources import Runtime
from coa_core.system.settings import result_settings
from coa_core.types import Chat, Grader, Message, Reply, Sampling, derive_seed
from coa_core.xmas.chat_agent import ChatAgent
from coa_core.xmas.costs import PricedChat, cost_rule
from coa_core.xmas.pool import PoolParams
from coa_core.xmas.solvers import TeamSolver

# Raise this when a change to the code makes local models reply differently to the same request.
_SAMPLER_VERSION = "0.2.0"


@dataclass(frozen=True)
class LocalMember:
    """One that has a checkpoint is an agent, with tools."""

    source: str
    checkpoint: Checkpoint | None
    residents: ResidentModels
    params: PoolParams
    runtime: Runtime

    async def reply(self, messages: Sequence[Message], settings: Sampling) -> Reply:
        model = await self.residents.get(self.source)
        if self.checkpoint is None:
            return await model.reply(instructed(messages, self.params.agent.system), settings)
        limits = as_trained(self.checkpoint, self.params.agent)
        agent = Agent(model, self.runtime.tools, limits, self.checkpoint.distilled)
        return await agent.reply(messages, settings)

    def identities(self) -> list[list[object]]:
        """All that a reply depends on beside its request, and then that as version 0.2.0 wrote it,
        which counted the settings of execution too."""
        params, tools, model = self.params, self.runtime.tools, identity_of(self.source)
        agent = self.checkpoint and (
            agent_messages("", tools.specs, self.checkpoint.distilled),
            tool_digests(params.tools),
        )

        system = [params.agent.system] * bool(params.agent.system)

        def identity(settings: dict[str, Any]) -> list[object]:
            facts = [_SAMPLER_VERSION, model, settings["hardware"], params.sampler.context_tokens]
            limits = {name: settings[name] for name in ("agent", "tools", "sandbox")}
            return [*facts, agent[0], limits, agent[1]] if agent else facts + system

        return [identity(result_settings(params)), identity(params.model_dump(mode="json"))]


class CachedChat:
    def __init__(self, model: Chat, identities: Sequence[object], folder: Path) -> None:
        self._model, self._identities = model, identities
        self._cache = Cache(folder / "replies", Reply)

    async def reply(self, messages: Sequence[Message], settings: Sampling) -> Reply:
        key, *aliases = ([each, messages, settings.cache_key] for each in self._identities)
        return await self._cache.get(key, partial(self._model.reply, messages, settings), aliases)


def caller_of(params: PoolParams, grader: Grader, runtime: Runtime) -> TeamSolver:
    pool, keys = params.xmas, runtime.agreement(grader)
    return TeamSolver(pool.max_tokens, pool.temperature, derive_seed(params.seed, "xmas"), keys)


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
                model = ReplicatedChat(entry, paths.CACHE)
            case str():
                own = trained_agent(entry)
                own = own or (Checkpoint(entry, False) if name in pool.with_tools else None)
                model = local = LocalMember(
                    own.source if own else entry, own, residents, params, runtime
                )
                if live:
                    await residents.get(local.source)
                else:
                    model = CachedChat(local, local.identities(), paths.CACHE)
            case _:
                model = await runtime.chat(entry)
        if not isinstance(entry, str):
            model = ChatAgent(
                model, runtime.tools if name in pool.with_tools else None, params.agent
            )
        members[name] = PricedChat(model, cost_rule(pool, name))
    return members
