"""A model behind an endpoint as an untrained agent. It works in text, not in tokens."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from coa_core.rollouts.agent import REPEATED
from coa_core.rollouts.agent_prompts import agent_messages
from coa_core.rollouts.prompting import instructed
from coa_core.rollouts.settings import AgentSettings
from coa_core.rollouts.tag_format import in_tags
from coa_core.rollouts.tags import Block, last_block
from coa_core.rollouts.toolbox import Toolbox
from coa_core.rollouts.usage import Usage
from coa_core.types import Chat, Message, Reply, Sampling, derive_seed


@dataclass(frozen=True)
class ChatAgent:
    model: Chat
    tools: Toolbox | None  # Without them it is only given the user's instructions.
    settings: AgentSettings

    async def reply(self, messages: Sequence[Message], settings: Sampling) -> Reply:
        if self.tools is None or not settings.wants_answer:
            return await self.model.reply(instructed(messages, self.settings.system), settings)
        question, usage, calls = messages[-1]["content"], Usage(), list[Block]()
        talk = agent_messages(question, self.tools.specs, False, self.settings.system)
        async with self.tools.episode(question, None, settings.seed) as world:
            while True:
                seed = derive_seed(settings.seed, len(calls))
                usage.add(
                    reply := await self.model.reply(
                        [*talk], replace(settings, stop=("<observation>",), seed=seed)
                    )
                )
                call = last_block(reply.text, [*world.tags, "answer"])
                if not call or call.tag == "answer":
                    return usage.as_reply(reply.text, reply.truncated)
                if len(calls) == self.settings.max_tool_calls:
                    return usage.as_reply("", truncated=True)
                repeated = world.is_repeat(call, calls)
                result = Block("observation", REPEATED if repeated else await world.call(call))
                usage.tool_calls += not repeated
                calls.append(call)
                talk.append(Message(role="assistant", content=reply.text))
                talk.append(Message(role="user", content=in_tags([result])))
