"""One call of `sample`, from arrival to its last token."""

import asyncio
import random
from dataclasses import dataclass, field
from typing import NamedTuple

from coa_core.system.concurrency import Lockstep
from coa_core.types import Sampling


@dataclass(eq=False)
class Request:
    adapter: str  # "" is the base model
    tokens: list[int]  # the prompt, then what was sampled
    limit: int  # the most that `tokens` may grow to
    settings: Sampling
    random: random.Random
    done: asyncio.Future[None]
    lockstep: Lockstep | None
    logprobs: list[float] = field(default_factory=list)
    slots: list[int] = field(default_factory=list)  # cache slots of the tokens computed so far
    _draws: list[float] = field(default_factory=list)

    def draw(self, ahead: int) -> float:
        """Returns the random number in (0, 1] for the token `ahead` places after the next."""
        while len(self._draws) <= (place := len(self.logprobs) + ahead):
            self._draws.append(1 - self.random.random())
        return self._draws[place]

    @property
    def sampled(self) -> list[int]:
        return self.tokens[len(self.tokens) - len(self.logprobs) :]

    @property
    def order(self) -> tuple[str, list[int], int]:
        """Returns a sort key that puts requests with a common prefix side by side."""
        return self.adapter, self.tokens, self.settings.seed


class Draw(NamedTuple):
    """A token to sample. It is kept only if the request first samples the `drafted` ones."""

    request: Request
    drafted: list[int]
