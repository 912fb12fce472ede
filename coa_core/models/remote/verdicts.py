"""Asks an endpoint for one of a few choices: as JSON, as a tool call, or as one word."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from coa_core.types import Message

_FIELD = "verdict"
_FRAME_TOKENS = 64  # for the braces, the field's name, a tool call's wrapping and white space
_FENCE = re.compile(r"```(?:json)?(.*)```", re.S)


def tokens_needed(choices: Sequence[str]) -> int:
    """No token is shorter than a byte."""
    return _FRAME_TOKENS + max(len(json.dumps(choice)) for choice in choices)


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


WAYS = (_as_json, _as_tool_call, _as_word)  # the surest first


def read_choice(text: str, choices: Sequence[str]) -> str:
    """The whole text must be the JSON object or a bare choice. Anything else gives ""."""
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
