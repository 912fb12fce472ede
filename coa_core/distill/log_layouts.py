"""The messages of an agent's log, in any usual layout, as one list of events.

Read are OpenAI's chat messages and Responses items, Anthropic's parts, Hermes tags, ShareGPT,
ms-swift's roles, LLaMA-Factory's typed parts and ATIF. Whatever is not understood is an error.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from coa_core.data.files.record import Record, excerpt, typed, unpack
from coa_core.rollouts.toolbox import as_json

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "agent", "model"), "assistant"),
    **dict.fromkeys(("reasoning", "thinking"), "think"),
    **dict.fromkeys(("tool_call", "function_call", "tool_use"), "call"),
    **dict.fromkeys(("tool", "function", "ipython", "observation", "tool_response"), "result"),
    **dict.fromkeys(("function_call_output", "tool_result"), "result"),
}
_TEXT_PARTS = ("text", "input_text", "output_text", "summary_text", "reasoning_text")
_CALL = re.compile(r"<tool_call>(.*?)(?:</tool_call>|\Z)", re.S)
_RESULT = re.compile(r"<tool_response>(.*?)</tool_response>", re.S)


class Event(NamedTuple):
    kind: str  # system, user, assistant, think, call or result
    text: str = ""  # of a call, its function's name
    id: Any = None
    arguments: Any = None


def messages_of(row: Record) -> Any:
    """None if the row is no log of messages."""
    for field in ("messages", "conversations", "conversation", "steps"):
        if (found := unpack(row.get(field))) not in (None, ""):
            return found
    items = [row.get(field) for field in ("input", "output")]
    return items[0] + items[1] if all(isinstance(each, list) for each in items) else None


def events_of(row: Record, messages: Any) -> Iterator[Event]:
    if not isinstance(messages, list) or not all(isinstance(each, dict) for each in messages):
        raise row.error("`messages` must be a list of objects with a `role`.")
    for message in messages:
        role = _first(message, "role", "from", "source", "type")
        if not (kind := _ROLES.get(str(role).lower())):
            raise row.error(f"a message has the unknown role {excerpt(str(role))}.")
        yield from _events(row, kind, message)


def _events(row: Record, kind: str, item: dict[str, Any]) -> Iterator[Event]:
    """Of a message, or of one of its parts."""
    content = _first(item, "content", "value", "message", "text", "thinking", "output", "summary")
    if kind == "call":
        yield from _calls(row, item if item.get("name") or item.get("function") else content)
    elif kind == "result":
        text = _text(row, content)
        id_ = _first(item, "tool_call_id", "call_id", "tool_use_id", "source_call_id")
        wrapped = _RESULT.findall(text) if text.startswith("<tool_response>") else [text]
        yield from (Event("result", each.strip(), id_) for each in wrapped or [text])
    else:
        if trace := _first(item, "reasoning_content", "reasoning", "thinking_content"):
            yield Event("think", _text(row, trace))
        for part in content if _is_parts(content) else [{"type": "text", "text": content}]:
            if part["type"] in _TEXT_PARTS:
                yield from _said(row, kind, _text(row, _first(part, "text", "value")))
            elif _ROLES.get(part["type"]) in ("think", "call", "result"):
                yield from _events(row, _ROLES[part["type"]], part)
            else:
                raise _unreadable(row, part)
        yield from _calls(row, _first(item, "tool_calls", "function_call") or [])
        observed = item.get("observation")
        for result in (observed.get("results") or []) if isinstance(observed, dict) else ():
            yield from _events(row, "result", result)


def _said(row: Record, kind: str, text: str) -> Iterator[Event]:
    if kind == "user" and text.startswith("<tool_response>"):
        yield from _events(row, "result", {"content": text})
    elif kind == "assistant" and re.match(r'\{\s*"name".*"(parameters|arguments)"', text, re.S):
        yield from _calls(row, text)  # as Llama writes one
    else:
        for number, piece in enumerate(_CALL.split(text) if kind == "assistant" else [text]):
            if number % 2:
                yield from _calls(row, piece.strip())
            elif piece.strip():
                yield Event(kind, piece.strip())


def _calls(row: Record, given: Any) -> Iterator[Event]:
    parsed = unpack(given)
    for call in parsed if isinstance(parsed, list) else [parsed]:
        own = (call.get("function") or call) if isinstance(call, dict) else None
        if not isinstance(own, dict) or not (name := _first(own, "name", "function_name")):
            raise row.error("a tool call is no JSON object with a `function.name` or a `name`.")
        arguments = _first(own, "arguments", "parameters", "input", "args")
        was_text = isinstance(given, str) or isinstance(arguments, str)
        arguments = unpack(arguments) if was_text else _without_nulls(typed(arguments))
        yield Event("call", str(name), _first(call, "call_id", "tool_call_id", "id"), arguments)


def _without_nulls(value: Any) -> Any:
    """Parquet gives every call the fields of all the others."""
    if isinstance(value, dict):
        return {key: _without_nulls(inner) for key, inner in value.items() if inner is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


def _text(row: Record, content: Any) -> str:
    if _is_parts(content):
        if other := next((part for part in content if part["type"] not in _TEXT_PARTS), None):
            raise _unreadable(row, other)
        return "\n".join(_text(row, _first(part, "text", "value")) for part in content)
    return row.as_text(
        as_json(typed(content)) if isinstance(content, dict | list) else content, "content"
    )


def _is_parts(content: Any) -> bool:
    return isinstance(content, list) and all(
        isinstance(part, dict) and isinstance(part.get("type"), str) for part in content
    )


def _unreadable(row: Record, part: dict[str, Any]) -> Exception:
    return row.error(f"a message has a part of type {part['type']!r:.40}, and only text is read.")


def _first(item: dict[str, Any], *names: str) -> Any:
    return next((item[name] for name in names if item.get(name) is not None), None)
