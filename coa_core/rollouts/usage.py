"""What a piece of work cost."""

from collections.abc import Sequence
from dataclasses import dataclass

from coa_core.types import Chat, Message, Reply, Sampling, Tokens, derive_seed


@dataclass
class Usage:
    """Tokens are summed over calls, so a prompt counts again each time it is sent.

    Uncached are the prompt tokens that a prefix cache could not hold: all but a prompt's fixed
    instruction and examples, and an episode's earlier turns.
    """

    prompt_tokens: int = 0
    uncached_tokens: int = 0
    generated_tokens: int = 0
    calls: int = 0
    tool_calls: int = 0
    cost: float = 0.0

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.generated_tokens

    def add(self, reply: Reply) -> None:
        self.prompt_tokens += reply.prompt_tokens
        self.uncached_tokens += reply.prompt_tokens - reply.cached_tokens
        self.generated_tokens += reply.generated_tokens
        self.calls += reply.calls
        self.tool_calls += reply.tool_calls
        self.cost += reply.cost

    def as_reply(self, text: str, truncated: bool) -> Reply:
        cached = self.prompt_tokens - self.uncached_tokens
        counts = (self.prompt_tokens, self.generated_tokens)
        return Reply(text, *counts, truncated, cached, self.tool_calls, self.calls)


def fixed_length(codec: Tokens, messages: Sequence[Message], prompt: list[int]) -> int:
    """How many of the prompt's first tokens are the same whatever the last message says."""
    other = codec.prompt([*messages[:-1], Message(role="user", content="\0")])
    return next((at for at, (a, b) in enumerate(zip(prompt, other, strict=False)) if a != b), 0)


class Session:
    """The calls of one run of a program: one bill, and a seed of its own for each named call."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.usage = Usage()

    async def ask(
        self,
        model: Chat,
        messages: Sequence[Message],
        call: object,
        max_tokens: int,
        temperature: float,
        stop: tuple[str, ...] = (),
    ) -> Reply:
        settings = Sampling(max_tokens, temperature, stop, derive_seed(self.seed, call))
        reply = await model.reply(messages, settings)
        self.usage.add(reply)
        return reply
