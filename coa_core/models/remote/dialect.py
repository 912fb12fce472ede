"""Adapts requests to an endpoint: the fields that it accepts, and how it gives a verdict.

Providers differ in the fields that they accept, and change that from model to model, so a table of
them would soon be wrong.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from coa_core.models.remote.endpoint import Endpoint
from coa_core.types import Message, Sampling

LIMITS = ("max_tokens", "max_completion_tokens")
OPTIONAL = (*LIMITS, "temperature", "seed", "stop")
_MAX_STOPS = 4  # OpenAI's limit
_ROOMS = (4096, 16384)  # token budgets for reasoning, where `thinking_tokens` is not set

_FIELD = "verdict"
_FRAME_TOKENS = 64  # for the braces, the field's name, a tool call's wrapping and white space
_FENCE = re.compile(r"```(?:json)?(.*)```", re.S)


@dataclass(frozen=True)
class Dialect:
    refused: frozenset[str] = frozenset()
    room: int = 0  # extra tokens for a model that turned out to reason
    way: int = 0  # the index in `WAYS` of how a verdict is asked for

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
        return replace(self, way=self.way + 1) if self.way + 1 < len(WAYS) else None

    def __or__(self, other: Self) -> "Dialect":
        """Merges what two concurrent requests have learnt about the endpoint."""
        refused = self.refused | other.refused
        return Dialect(refused, max(self.room, other.room), max(self.way, other.way))


def tokens_needed(choices: Sequence[str]) -> int:
    """Returns an upper bound on a verdict's tokens, given that no token is under a byte."""
    return _FRAME_TOKENS + max(len(json.dumps(choice)) for choice in choices)


def read_choice(text: str, choices: Sequence[str]) -> str:
    """Returns the choice if the whole text is its JSON object or the bare choice, else ""."""
    choice = text.strip()
    fenced = _FENCE.fullmatch(choice)
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        choice = str(json.loads(fenced[1] if fenced else choice)[_FIELD])
    bare = choice.strip("*`'\". ").casefold()
    return choice if choice in choices else next((c for c in choices if c.casefold() == bare), "")


def _schema(choices: Sequence[str]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": {_FIELD: {"type": "string", "enum": list(choices)}},
        "required": [_FIELD],
        "additionalProperties": False,
    }


def _as_json(messages: Sequence[Message], choices: Sequence[str]) -> dict[str, Any]:
    schema = {"name": _FIELD, "strict": True, "schema": _schema(choices)}
    return {"response_format": {"type": "json_schema", "json_schema": schema}}


def _as_tool_call(messages: Sequence[Message], choices: Sequence[str]) -> dict[str, Any]:
    function = {"name": _FIELD, "description": "Give your verdict.", "parameters": _schema(choices)}
    return {
        "tools": [{"type": "function", "function": function}],
        "tool_choice": {"type": "function", "function": {"name": _FIELD}},
    }


def _as_word(messages: Sequence[Message], choices: Sequence[str]) -> dict[str, Any]:
    request = f"Reply with exactly one of these, and nothing else: {', '.join(choices)}"
    *earlier, last = messages
    if last["role"] != "user":
        return {"messages": [*messages, Message(role="user", content=request)]}
    return {"messages": [*earlier, Message(role="user", content=f"{last['content']}\n\n{request}")]}


WAYS = (_as_json, _as_tool_call, _as_word)  # ways to ask for a verdict, most reliable first
