"""What one endpoint takes, as its refusals and replies have shown.

Providers differ in the fields that they accept, and change that from model to model, so a table of
them would soon be wrong.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from coa_core.models.remote import verdicts
from coa_core.models.remote.endpoint import Endpoint
from coa_core.types import Message, Sampling

LIMITS = ("max_tokens", "max_completion_tokens")
OPTIONAL = (*LIMITS, "temperature", "seed", "stop")
_MAX_STOPS = 4  # OpenAI's limit
_ROOMS = (4096, 16384)  # for a trace, where `thinking_tokens` does not say


@dataclass(frozen=True)
class Dialect:
    refused: frozenset[str] = frozenset()
    room: int = 0  # for the trace of a model that turned out to think
    way: int = 0  # of asking for a verdict, as a place in `verdicts.WAYS`

    def body(
        self, endpoint: Endpoint, messages: Sequence[Message], settings: Sampling
    ) -> dict[str, Any]:
        room = endpoint.thinking_tokens or self.room
        limits = [name for name in (endpoint.max_tokens_field, *LIMITS) if name not in self.refused]
        body: dict[str, Any] = {
            "model": endpoint.model,
            "messages": list(messages),
            **dict.fromkeys(limits[:1], settings.max_tokens + room),
            "temperature": settings.temperature,
            "seed": settings.seed,
        }
        if settings.stop and not room:  # Servers look for stop strings inside the trace too.
            body["stop"] = settings.stop[:_MAX_STOPS]
        body = {name: value for name, value in body.items() if name not in self.refused}
        return {k: v for k, v in (body | endpoint.extra_body).items() if v is not None}

    def without(self, field: str) -> Self:
        return replace(self, refused=self.refused | {field})

    def roomier(self) -> Self | None:
        return next((replace(self, room=room) for room in _ROOMS if room > self.room), None)

    def another_way(self) -> Self | None:
        return replace(self, way=self.way + 1) if self.way + 1 < len(verdicts.WAYS) else None

    def __or__(self, other: Self) -> "Dialect":
        """Requests that run side by side each learn something."""
        refused = self.refused | other.refused
        return Dialect(refused, max(self.room, other.room), max(self.way, other.way))
