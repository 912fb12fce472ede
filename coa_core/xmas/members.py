"""Opens the pool's members as chat models, which load on demand and cache their replies."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from coa_core.models.folders import identity_in_0_3
from coa_core.models.host import ResidentModels
from coa_core.models.remote.model_list import ReplicatedChat
from coa_core.net.cache import Cache
from coa_core.rollouts.agent import REPEATED, Agent
from coa_core.rollouts.attempt import tagged
from coa_core.rollouts.episode import Usage
from coa_core.rollouts.evidence import support
from coa_core.rollouts.formats import first_message
from coa_core.rollouts.prompting import instructed
from coa_core.rollouts.settings import AgentSettings
from coa_core.rollouts.tag_format import agent_messages, in_tags
from coa_core.rollouts.tags import Block, last_block
from coa_core.rollouts.toolbox import Toolbox
from coa_core.runtime import paths
from coa_core.runtime.checkpoints import Checkpoint, trained_agent
from coa_core.runtime.resources import Runtime
from coa_core.system.settings import result_settings
from coa_core.types import Chat, Grader, Message, Reply, Sampling, derive_seed
from coa_core.xmas.checker import Checker
from coa_core.xmas.costs import PricedChat, cost_rule
from coa_core.xmas.pool import PoolParams
from coa_core.xmas.team import TeamSolver


def caller_of(params: PoolParams, grader: Grader, runtime: Runtime) -> TeamSolver:
    pool, keys = params.xmas, runtime.agreement(grader)
    seed, checker = derive_seed(params.seed, "xmas"), Checker(runtime.tools, runtime.sandbox)
    return TeamSolver(pool.max_tokens, pool.temperature, seed, keys, checker)


async def open_members(
    params: PoolParams, runtime: Runtime, names: Iterable[str], live: bool = False
) -> dict[str, Chat]:
    """Opens the named members. `live` ones, for users, all load now and skip the local cache."""
    pool, members = params.xmas, dict[str, Chat]()
    residents = ResidentModels(runtime.host, len(pool.members) if live else pool.resident)
    for name in dict.fromkeys(names):
        model: Chat
        match entry := pool.members[name]:
            case list():
                model = ReplicatedChat(entry, paths.cache())
            case str():
                own = trained_agent(entry)
                own = own or (Checkpoint(entry, False) if name in pool.with_tools else None)
                model = local = _LocalMember(
                    own.source if own else entry, own, residents, params, runtime
                )
                if live:
                    await residents.get(local.source)
                else:
                    model = _CachedChat(local, runtime.episodes.replies(local.key))
            case _:
                model = await runtime.chat(entry)
        if not isinstance(entry, str):
            model = ChatAgent(
                model, runtime.tools if name in pool.with_tools else None, params.agent
            )
        members[name] = PricedChat(model, cost_rule(pool, name))
    return members


@dataclass(frozen=True)
class ChatAgent:
    model: Chat
    tools: Toolbox | None  # Without them it is only given the user's instructions.
    settings: AgentSettings

    async def reply(self, messages: Sequence[Message], settings: Sampling) -> Reply:
        if self.tools is None or not (problem := settings.problem):
            return await self.model.reply(instructed(messages, self.settings.system), settings)
        usage, calls, blocks = Usage(), list[Block](), list[Block]()
        async with self.tools.episode(problem.question, problem.setup, settings.seed) as world:
            question, _ = first_message(problem.question, world.first_blocks)
            talk = agent_messages(question, self.tools.specs, False, self.settings.system)
            while True:
                seed = derive_seed(settings.seed, len(calls))
                own = replace(settings, stop=("<observation>",), seed=seed)
                usage.add(reply := await self.model.reply([*talk], own))
                call = last_block(reply.text, [*world.tags, "answer"])
                if not call or call.tag == "answer":
                    break
                if len(calls) == self.settings.max_tool_calls:
                    return usage.as_reply("", truncated=True)
                repeated = world.is_repeat(call, calls)
                result = Block("observation", REPEATED if repeated else await world.call(call))
                usage.tool_calls += not repeated
                calls.append(call)
                blocks += (call, result)
                talk.append(Message(role="assistant", content=reply.text))
                talk.append(Message(role="user", content=in_tags([result])))
            said = call.text if call else reply.text
            answer = world.answer(said, blocks)
        whole = usage.as_reply(
            reply.text if answer == said else tagged(answer) or "", reply.truncated
        )
        return replace(whole, supported=support(problem, answer, blocks))


@dataclass(frozen=True)
class _LocalMember:
    """A local member of the pool. With a checkpoint, it is an agent that has tools."""

    source: str
    checkpoint: Checkpoint | None
    residents: ResidentModels
    params: PoolParams
    runtime: Runtime

    async def reply(self, messages: Sequence[Message], settings: Sampling) -> Reply:
        model = await self.residents.get(self.source)
        if self.checkpoint is None:
            return await model.reply(instructed(messages, self.params.agent.system), settings)
        limits = self.checkpoint.settings(self.params.agent)
        agent = Agent(model, self.runtime.tools, limits, self.checkpoint.distilled)
        return await agent.reply(messages, settings)

    @property
    def key(self) -> str:
        """Returns a cache key for all that a reply depends on, apart from its request."""
        agent, episodes = self.params.agent, self.runtime.episodes
        if self.checkpoint is None:
            return episodes.key(instructed.__module__, [self.source], agent.system, tools=False)
        settings = [result_settings(agent), self.checkpoint.distilled]
        return episodes.key(Agent.__module__, [self.source], settings)


class _CachedChat:
    def __init__(self, model: _LocalMember, cache: Cache[Reply]) -> None:
        self._model, self._cache = model, cache
        self._earlier = Cache(paths.cache() / "replies", Reply)

    async def reply(self, messages: Sequence[Message], settings: Sampling) -> Reply:
        async def make() -> Reply:
            identity = self._identity_in_0_3
            kept = identity and self._earlier.find([identity, messages, settings.cache_key])
            return kept or await self._model.reply(messages, settings)

        task = (problem := settings.problem) and [problem.setup and problem.setup.columns]
        return await self._cache.get([messages, settings.cache_key, task], make)

    @cached_property
    def _identity_in_0_3(self) -> list[object] | None:
        """A member with tools has none, since that key left out files that its tools read."""
        member, params = self._model, self._model.params
        if member.checkpoint or not (paths.cache() / "replies").exists():
            return None
        sampling = [result_settings(params)["hardware"], params.sampler.context_tokens]
        system = [params.agent.system] * bool(params.agent.system)
        return ["0.2.0", identity_in_0_3(member.source), *sampling, *system]
