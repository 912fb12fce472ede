"""What a piece of work cost."""

from collections.abc import Sequence
from dataclasses import dataclass

from coa_core.types import Chat, Message, Reply, Sampling, derive_seed


@dataclass
class Usage:
    """Tokens are summed over calls, so a prompt counts again each time it is sent."""

    prompt_tokens: int = 0
    generated_tokens: int = 0
    calls: int = 0
    tool_calls: int = 0

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.generated_tokens

    def add_call(self, prompt_tokens: int, generated_tokens: int) -> None:
        self.prompt_tokens += prompt_tokens
        self.generated_tokens += generated_tokens
        self.calls += 1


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
        self.usage.add_call(reply.prompt_tokens, reply.generated_tokens)
        return reply
