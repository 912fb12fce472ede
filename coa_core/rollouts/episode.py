"""One policy's append-only context, with its loss mask and its cost.

A mask is the ascending positions of the trained tokens. Prompts and observations are never in it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Protocol

from coa_core.types import Chat, Message, Reply, Sample, Sampler, Sampling, Tokens, derive_seed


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


class Policy(Sampler, Protocol):
    @property
    def tokens(self) -> Tokens: ...


@dataclass
class Episode:
    """A token is trained if and only if the policy wrote it. No text is ever tokenised twice."""

    tokens: list[int]
    prompt_length: int
    written: list[int] = field(default_factory=list)  # the loss mask: positions in `tokens`
    logprobs: list[float] = field(default_factory=list)  # the sampler's, one a written position
    usage: Usage = field(default_factory=Usage)
    cached: int = 0  # the first tokens, which a prefix cache would hold
    versions: list[int] = field(default_factory=list)  # of the weights, one a sampled token

    @classmethod
    def start(cls, codec: Tokens, messages: Sequence[Message]) -> "Episode":
        prompt = codec.prompt(messages)
        return cls(prompt, len(prompt), cached=fixed_length(codec, messages, prompt))

    async def generate(self, policy: Policy, settings: Sampling) -> Sample:
        sample = await policy.sample(self.tokens, settings)
        self.usage.add(Reply("", len(self.tokens), len(sample.tokens), False, self.cached))
        append_trained(self.tokens, self.written, sample.tokens)
        self.cached = len(self.tokens)
        self.logprobs += sample.logprobs
        self.versions += [sample.version] * len(sample.tokens)
        return sample

    def read(self, codec: Tokens, text: str) -> None:
        """Append text that the runtime supplies."""
        self.tokens += codec.encode(text)

    def pieces(self, codec: Tokens) -> list[tuple[str, bool]]:
        """All after the prompt, as stretches of text and whether the policy wrote them."""
        runs = stretches(self.tokens, self.written, self.prompt_length)
        return [(codec.decode(run), own) for run, own in runs]

    def teach(self, codec: Tokens, text: str, ends_turn: bool = True) -> None:
        """Append text as if the policy had written it, for SFT."""
        self.teach_tokens(codec.encode(text) + [codec.end] * ends_turn)

    def teach_tokens(self, tokens: Sequence[int]) -> None:
        append_trained(self.tokens, self.written, tokens)

    def unmasked(self) -> "Episode":
        """Returns a copy whose observations are trained too, for the ablation."""
        return replace(self, written=list(range(self.prompt_length, len(self.tokens))))


def append_trained(tokens: list[int], mask: list[int], written: Sequence[int]) -> None:
    """The only way into a mask. What the runtime supplies is added to `tokens` alone."""
    mask += range(len(tokens), len(tokens) + len(written))
    tokens += written


def stretches(
    tokens: Sequence[int], mask: Sequence[int], start: int
) -> Iterator[tuple[list[int], bool]]:
    """The tokens from `start` on, in runs that are all trained or all masked, and which."""
    for trained, run in groupby(range(start, len(tokens)), set(mask).__contains__):
        yield [tokens[at] for at in run], trained
