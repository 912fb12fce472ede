"""Asks an endpoint for one of a few choices, as JSON that follows a schema."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

_FIELD = "verdict"
_FRAME_TOKENS = 64  # for the braces, the field's name, a tool call's wrapping and white space
_FENCE = re.compile(r"```(?:json)?(.*)```", re.S)


def tokens_needed(choices: Sequence[str]) -> int:
    """No token is shorter than a byte."""
    return _FRAME_TOKENS + max(len(json.dumps(choice)) for choice in choices)


def as_response_format(choices: Sequence[str]) -> dict[str, Any]:
    schema = {"name": _FIELD, "strict": True, "schema": _schema(choices)}
    return {"response_format": {"type": "json_schema", "json_schema": schema}}


def as_tool_call(choices: Sequence[str]) -> dict[str, Any]:
    function = {"name": _FIELD, "description": "Give your verdict.", "parameters": _schema(choices)}
    return {
        "tools": [{"type": "function", "function": function}],
        "tool_choice": {"type": "function", "function": {"name": _FIELD}},
    }


def read_choice(text: str, choices: Sequence[str]) -> str:
    """The whole text must be the JSON object or a bare choice. Anything else gives ""."""
    choice = text.strip()
    fenced = _FENCE.fullmatch(choice)
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        choice = str(json.loads(fenced[1] if fenced else choice)[_FIELD])
    return choice if choice in choices else ""


def _schema(choices: Sequence[str]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": {_FIELD: {"type": "string", "enum": list(choices)}},
        "required": [_FIELD],
        "additionalProperties": False,
    }
