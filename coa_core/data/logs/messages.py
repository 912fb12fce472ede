"""Turns messages and tools in any usual layout into those of OpenAI's chat protocol.

Also read are OpenAI's Responses items, Anthropic's and OpenTelemetry's parts, Hermes tags,
ShareGPT, ms-swift's roles, LLaMA-Factory's typed parts and ATIF. Anything else is an error.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from coa_core.data.files.record import excerpt, unpack
from coa_core.rollouts.conversation import ChatMessage
from coa_core.rollouts.toolbox import as_json, json_object

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "agent", "model", "ai"), "assistant"),
    **dict.fromkeys(("reasoning", "thinking"), "think"),
    **dict.fromkeys(("tool_call", "function_call", "tool_use"), "call"),
    **dict.fromkeys(("tool", "function", "ipython", "observation", "tool_response"), "tool"),
    **dict.fromkeys(("function_call_output", "tool_result", "tool_call_response"), "tool"),
}
_CONTENT = ("content", "parts", "value", "message", "text", "thinking", "output", "response")
_TEXT_PARTS = ("text", "input_text", "output_text", "summary_text", "reasoning_text", "refusal")
_PART_KEYS = {"text", "content", "value", "source", "image_url", "cache_control", "annotations"}
_CUT_OFF = ("length", "max_tokens", "incomplete", "content_filter")
_CALL = re.compile(r"<tool_call>(.*?)(?:</tool_call>|\Z)", re.S)
_BARE_CALLS = ({"name", "parameters"}, {"name", "arguments"})
_RESULT = re.compile(r"<tool_response>(.*?)</tool_response>", re.S)
_FAILURE = re.compile(
    r"(?i)\s*(\w*(error|exception)(:| -| executing| calling)|an error occurred|traceback \()"
)


class Unreadable(ValueError):
    """Its message says what is wrong with the messages."""


def standard_messages(given: Any) -> list[ChatMessage]:
    """Each call has an id and an object of arguments, and each result the id of its call.

    A turn has `weight: 0` if the log says so, if it was cut off, or if one of its calls failed.
    """
    if not isinstance(given, list) or not all(isinstance(each, dict) for each in given):
        raise Unreadable("`messages` must be a list of objects with a `role`.")
    messages: list[ChatMessage] = []
    for item in given:
        item = item | item["data"] if isinstance(item.get("data"), dict) else item  # LangChain's
        role = _first(item, "role", "from", "source", "type")
        if not (kind := _ROLES.get(str(role).lower())):
            raise Unreadable(f"a message has the unknown role {excerpt(str(role))}.")
        for number, piece in enumerate(_pieces(kind, item)):
            if piece["role"] == "assistant":
                piece |= _weight(item)
            last = messages[-1] if messages else {}
            goes_on = piece["role"] == "assistant" or (number and piece["role"] != "tool")
            is_alike = last.get("weight", 1) == piece.get("weight", 1)
            if goes_on and is_alike and last.get("role") == piece["role"]:
                _extend(
                    last,
                    piece,
                    "" if number and piece["role"] == "assistant" and _is_cited(item) else "\n\n",
                )
            else:
                messages.append(piece)
    _pair(messages)
    return messages


def standard_tools(given: Any) -> list[dict[str, Any]]:
    """A provider's own tools, such as its web search, have no name and are never called."""
    tools = []
    for tool in map(unpack, listed) if isinstance(listed := unpack(given), list) else ():
        if isinstance(tool, dict) and isinstance(tool.get("function"), dict):
            tools.append({"type": "function"} | tool)
        elif isinstance(tool, dict) and tool.get("name"):
            schema = unpack(_first(tool, "parameters", "input_schema", "inputSchema"))
            function = {"name": tool["name"], "description": tool.get("description") or ""}
            function["parameters"] = schema or {"type": "object", "properties": {}}
            tools.append({"type": "function", "function": function})
    return tools


def _weight(item: dict[str, Any]) -> dict[str, int]:
    weight = _first(item, "weight", "loss", "train", "step_loss_mask", "loss_scale")
    ending = _first(
        item | (item.get("response_metadata") or {}), "finish_reason", "stop_reason", "status"
    )
    if ending in _CUT_OFF or str(weight).lower() == "false":
        return {"weight": 0}
    return {} if weight is None else {"weight": int(weight not in (0, "0"))}


def _pieces(kind: str, item: dict[str, Any]) -> Iterator[ChatMessage]:
    """The parts of a message, each as a message of its own."""
    content = _first(item, *_CONTENT, "result", "summary", "refusal")
    if kind == "call":
        yield from _calls(item if item.get("name") or item.get("function") else content)
    elif kind == "think":
        yield {"role": "assistant", "content": None, "reasoning_content": text_of(content or "")}
    elif kind == "tool" and not (
        _is_parts(content) and content[0]["type"] in ("tool_result", "tool_call_response")
    ):
        yield from _results(item, content)
    else:
        if trace := _first(item, "reasoning_content", "reasoning", "thinking_content"):
            yield from _pieces("think", {"content": trace})
        if isinstance(content, list) and not _is_parts(content):
            content = [_typed_part(part) for part in content] or None
        for part in content if _is_parts(content) else [{"type": "text", "text": content}]:
            if part["type"] in _TEXT_PARTS:
                yield from _said(kind, _first(part, "text", "content", "value", "refusal"))
            elif _ROLES.get(part["type"]) in ("think", "call", "tool"):
                yield from _pieces(_ROLES[part["type"]], part)
            elif part["type"] != "redacted_thinking":  # That is encrypted, and holds no text.
                raise _not_text(part)
        yield from _calls(item.get("tool_calls") or item.get("function_call") or [])
        observed = item.get("observation")
        for result in (observed.get("results") or []) if isinstance(observed, dict) else ():
            yield from _pieces("tool", result)


def _typed_part(part: Any) -> dict[str, Any]:
    if isinstance(part, str) or (isinstance(part, dict) and [*part] == ["text"]):
        return {"type": "text", "text": part if isinstance(part, str) else part["text"]}
    raise _not_text(
        {"type": next(iter(part), "") if isinstance(part, dict) else type(part).__name__}
    )


def _said(role: str, content: Any) -> Iterator[ChatMessage]:
    text = text_of(content)
    if role == "user" and text.lstrip().startswith("<tool_response>"):
        yield from _results({}, text)
    elif role == "assistant" and {*(json_object(text) or ())} - {"type"} in _BARE_CALLS:
        yield from _calls(text)  # as Llama writes one
    elif role == "assistant" and "<tool_call>" in text:
        for number, piece in enumerate(map(str.strip, _CALL.split(text))):
            yield from _calls(piece) if number % 2 else _said(role, piece or None)
    else:
        yield {"role": role, "content": None if content is None and role == "assistant" else text}


def _results(item: dict[str, Any], content: Any) -> Iterator[ChatMessage]:
    text = text_of(content)
    wrapped = _RESULT.findall(text) if text.lstrip().startswith("<tool_response>") else []
    id_ = _first(item, "tool_call_id", "call_id", "tool_use_id", "source_call_id")
    id_ = item.get("id") if item.get("type") == "tool_call_response" else id_
    flagged = item.get("is_error") is True or item.get("status") in ("error", "failed")
    for each in map(str.strip, wrapped) if wrapped else [text]:
        data = data if isinstance(data := unpack(each), dict) else {}
        failed = (
            flagged or _FAILURE.match(each) or any(map(data.get, ("error", "is_error", "isError")))
        )
        named = {"name": item["name"]} if item.get("name") else {}
        yield {"role": "tool", "tool_call_id": id_, **named, "content": each, "failed": failed}


def _calls(given: Any) -> Iterator[ChatMessage]:
    parsed = unpack(given)
    for call in parsed if isinstance(parsed, list) else [parsed]:
        own = (call.get("function") or call) if isinstance(call, dict) else None
        if not isinstance(own, dict) or not (name := _first(own, "name", "function_name")):
            raise Unreadable("a tool call is no JSON object with a `function.name` or a `name`.")
        arguments = _arguments(_first(own, "arguments", "parameters", "input", "args"))
        function = {"name": str(name), "arguments": arguments}
        entry = {"id": _first(call, "call_id", "tool_call_id", "id"), "type": "function"}
        yield {"role": "assistant", "content": None, "tool_calls": [entry | {"function": function}]}


def _arguments(given: Any) -> str:
    """The text of a JSON object. A tool that takes free text gets it as `input`."""
    if isinstance(given, str):
        if json_object(given) is not None:
            return given
        with suppress(ValueError, RecursionError):
            if isinstance(inner := json.loads(given), str | None):  # It was encoded twice.
                return _arguments(inner)
        if isinstance(given := unpack(given.strip()), str) and given.startswith(("{", '"{')):
            raise Unreadable(f"the `arguments` {excerpt(given)} are no valid JSON.")
    if given in (None, ""):
        return "{}"
    return as_json(given if isinstance(given, dict) else {"input": given})


def _is_cited(item: dict[str, Any]) -> bool:
    """Anthropic cuts a sentence into parts around each citation."""
    return _is_parts(parts := item.get("content")) and any("citations" in p for p in parts or ())


def _extend(message: ChatMessage, piece: ChatMessage, gap: str) -> None:
    for key in ("content", "reasoning_content"):
        if piece.get(key):
            message[key] = gap.join(filter(None, (message.get(key), piece[key])))
        elif key in piece and message.get(key) is None:
            message[key] = piece[key]
    for call in piece.get("tool_calls", ()):  # LangChain has a call as a part and in a list too.
        if call["id"] not in {each["id"] for each in message.get("tool_calls", ())} - {None}:
            message.setdefault("tool_calls", []).append(call)
    if "weight" in piece:
        message["weight"] = min(piece["weight"], message.get("weight", 1))


def _pair(messages: list[ChatMessage]) -> None:
    """Finds each result's call by its id, or in order where the log has no ids."""
    turn: ChatMessage = {}
    waiting: list[dict[str, Any]] = []
    made_up: set[str] = set()
    for at, message in enumerate(messages):
        if message["role"] == "tool":
            id_ = message["tool_call_id"]
            fitting = (c for c in waiting if id_ in (None, c["id"]) or c["id"] in made_up)
            if (call := next(fitting, None)) is None:
                raise Unreadable("a tool result follows no call. Keep the calls in the log.")
            waiting.remove(call)
            message["tool_call_id"] = call["id"]
            if message.pop("failed"):
                turn["weight"] = 0
        elif waiting and message["role"] == "assistant":
            name = excerpt(waiting[0]["function"]["name"])
            raise Unreadable(f"the call of {name} has no result. Keep the `tool` messages.")
        elif message["role"] == "assistant":
            turn, waiting = message, list(message.get("tool_calls", ()))
            for number, call in enumerate(waiting):
                if call["id"] is None:  # Mistral's templates insist on nine characters.
                    made_up.add(new := f"call{at:03}{number:02}")
                    call["id"] = new


def text_of(content: Any) -> str:
    """A list that is no text parts, such as a tool's search results, is data."""
    if (
        _is_parts(content)
        and all(part.keys() & _PART_KEYS for part in content)
        and any(
            part["type"] in (*_TEXT_PARTS, "image", "image_url")
            and len(part.keys() - _PART_KEYS) == 1
            for part in content
        )
    ):
        if other := next((part for part in content if part["type"] not in _TEXT_PARTS), None):
            raise _not_text(other)
        return "\n".join(text_of(_first(part, "text", "content", "value")) for part in content)
    text = content if isinstance(content, str) else "" if content is None else as_json(content)
    return text.encode(errors="replace").decode()  # Half a surrogate pair cannot be stored.


def _is_parts(content: Any) -> bool:
    parts = content if isinstance(content, list) else []
    return bool(parts) and all(
        isinstance(p, dict) and isinstance(p.get("type"), str) for p in parts
    )


def _not_text(part: dict[str, Any]) -> Unreadable:
    return Unreadable(f"a message has a part of type {part['type']!r:.40}, and only text is read.")


def _first(item: dict[str, Any], *names: str) -> Any:
    return next((item[name] for name in names if item.get(name) is not None), None)
