"""Chain-of-Agents: one model plays every agent in one turn, and the runtime runs its tool calls."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from coa_core.rollouts.agent_prompts import agent_messages
from coa_core.rollouts.episode import Episode, Policy
from coa_core.rollouts.tags import Block, last_block
from coa_core.rollouts.toolbox import Toolbox
from coa_core.types import Message, Reply, Sampling, derive_seed

if TYPE_CHECKING:
    from coa_core.rollouts.settings import AgentSettings

REPEATED = "You have made this call before. Use its result, or try something else."


@dataclass(frozen=True)
class Rollout:
    episode: Episode
    pieces: list[tuple[str, bool]]  # text, and whether the model wrote it
    answer: str | None  # from the model's own last turn, so never from an observation
    truncated: bool

    @property
    def transcript(self) -> str:
        return "".join(text for text, _ in self.pieces)


@dataclass(frozen=True)
class Agent:
    policy: Policy
    tools: Toolbox
    settings: "AgentSettings"
    distilled: bool  # a model that has not been through SFT is shown worked examples

    async def run(self, question: str, temperature: float, seed: int) -> Rollout:
        codec, tags = self.policy.tokens, [*self.tools.tags, "answer"]
        shown = None if self.distilled else self.tools
        episode = Episode.start(codec, agent_messages(question, self.tools.tags, shown))
        stop = tuple(f"</{tag}>" for tag in tags)
        calls: list[Block] = []
        while True:
            left = self.settings.max_tokens - len(episode.written)
            sampling = Sampling(left, temperature, stop, derive_seed(seed, len(calls)))
            sample = await episode.generate(self.policy, sampling)
            block = last_block(codec.decode(sample.tokens), tags)
            if not block or block.tag == "answer" or len(calls) == self.settings.max_tool_calls:
                break
            episode.observe(codec, REPEATED if block in calls else await self.tools.call(block))
            episode.usage.tool_calls += block not in calls
            calls.append(block)
        answer = block.text if block and block.tag == "answer" else None
        truncated = answer is None and (block is not None or sample.finish == "length")
        return Rollout(episode, episode.pieces(codec), answer, truncated)

    async def reply(self, messages: Sequence[Message], settings: Sampling) -> Reply:
        """The agent as a member of a team. Asked for an answer, it works with its tools; asked
        for a plan or a verdict, it replies as a chat model."""
        if not settings.wants_answer:
            episode = Episode.start(self.policy.tokens, messages)
            sample = await episode.generate(self.policy, settings)
            text = settings.cut(self.policy.tokens.decode(sample.tokens))
            return episode.usage.as_reply(text, sample.finish == "length")
        rollout = await self.run(messages[-1]["content"], settings.temperature, settings.seed)
        text = "" if rollout.answer is None else str(Block("answer", rollout.answer))
        return rollout.episode.usage.as_reply(text, rollout.truncated)
