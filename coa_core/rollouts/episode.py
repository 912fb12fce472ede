"""One policy's append-only context."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from coa_core.rollouts.loss_mask import append_trained, stretches
from coa_core.rollouts.usage import Usage, fixed_length
from coa_core.types import Message, Reply, Sample, Sampler, Sampling, Tokens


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
        """With the observations trained too: the ablation."""
        return replace(self, written=list(range(self.prompt_length, len(self.tokens))))
