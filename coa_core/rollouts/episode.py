"""One policy's append-only context, and with it the loss mask."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from coa_core.rollouts.tags import Block, escape
from coa_core.rollouts.usage import Usage
from coa_core.types import Message, Sample, Sampler, Sampling, Tokens


class Policy(Sampler, Protocol):
    @property
    def tokens(self) -> Tokens: ...


@dataclass
class Episode:
    """A token is trained if and only if the policy wrote it. No text is ever tokenised twice."""

    tokens: list[int]
    prompt_length: int
    written: list[int] = field(default_factory=list)  # positions in `tokens`
    logprobs: list[float] = field(default_factory=list)  # the sampler's, one a written position
    usage: Usage = field(default_factory=Usage)

    @classmethod
    def start(cls, codec: Tokens, messages: Sequence[Message]) -> "Episode":
        prompt = codec.prompt(messages)
        return cls(prompt, len(prompt))

    async def generate(self, policy: Policy, settings: Sampling) -> Sample:
        sample = await policy.sample(self.tokens, settings)
        self.usage.add_call(len(self.tokens), len(sample.tokens))
        self._write(sample.tokens)
        self.logprobs += sample.logprobs
        return sample

    def read(self, codec: Tokens, text: str) -> None:
        """Append text that the runtime supplies."""
        self.tokens += codec.encode(text)

    def observe(self, codec: Tokens, output: str) -> None:
        self.read(codec, str(Block("observation", escape(output))))

    def _write(self, tokens: list[int]) -> None:
        self.written += range(len(self.tokens), len(self.tokens) + len(tokens))
        self.tokens += tokens

    @classmethod
    def replay(
        cls, codec: Tokens, messages: Sequence[Message], blocks: Sequence[Block]
    ) -> "Episode":
        """A trajectory as the policy would have written it, turn by turn, for SFT."""
        episode = cls.start(codec, messages)
        turn = ""
        for block in blocks:
            if block.tag == "observation":
                episode._write(codec.encode(turn))
                episode.observe(codec, block.text)
                turn = ""
            else:
                turn += str(Block(block.tag, escape(block.text)))
        episode._write([*codec.encode(turn), codec.end])
        return episode
