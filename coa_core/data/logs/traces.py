"""Finds the calls of a model in a row of any export: a conversation, a request with its response,
OpenTelemetry's GenAI spans, Langfuse's observations, or an MLflow trace."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from coa_core.data.files.record import plain_name, unpack
from coa_core.data.logs.messages import Unreadable

_LISTS = ("messages", "conversations", "conversation", "steps", "traj", "trajectory", "history")
_HOLDERS = ("resourcespans", "resource_spans", "scopespans", "scope_spans", "spans", "observations")
# The names that tell a row of a log from an object that only holds such rows.
MARKS = (*_LISTS, *_HOLDERS, "instruction", "input", "output", "request", "attributes", "info")


class Exchange(NamedTuple):
    """What was sent to a model and what it replied, still in the log's own layout."""

    messages: Any
    tools: Any = None
    system: Any = None
    trace: str = ""  # the id under which its scores stand


class Score(NamedTuple):
    trace: str
    name: str
    value: Any


def found_in(row: Mapping[str, Any]) -> list[Exchange | Score] | None:
    """Returns None for a row of another layout. A span without a model's call gives nothing."""
    fields = {plain_name(name): unpack(value) for name, value in row.items() if value != ""}
    trace = str(fields.get("trace_id") or fields.get("traceid") or "")
    if isinstance(fields.get("trace"), dict) and "data" in fields["trace"]:
        return found_in(fields["trace"])
    if isinstance(data := fields.get("data"), dict) and "spans" in data:
        return list(_mlflow_trace(fields.get("info") or {}, data["spans"]))
    holders = (name for name in _HOLDERS if isinstance(fields.get(name), list))
    if holder := next(
        (name for name in holders if any(isinstance(e, dict) for e in fields[name])), ""
    ):
        inner = [*fields[holder], *(fields.get("scores") or ()), *(fields.get("assessments") or ())]
        return [each for own in inner if isinstance(own, dict) for each in found_in(own) or ()]
    if "attributes" in fields and {"span_id", "spanid", "context", "name"} & fields.keys():
        trace = trace or str((fields.get("context") or {}).get("trace_id", ""))
        return list(_span(_attributes(fields["attributes"]), trace))
    raw = {plain_name(name): value for name, value in row.items()}
    if messages := next((fields[name] for name in _LISTS if fields.get(name) is not None), None):
        last = messages[-1] if isinstance(messages, list) else None
        named = [name for name in ("response", "completion", "output") if name in raw]
        if not named or (isinstance(last, dict) and last.get("role") == "assistant"):
            return [_exchange(fields | {"messages": messages}, [], trace)]
        reply = [] if _has_failed(fields) else _reply(raw[named[0]], named[0] == "response")
        ends_in_a_result = (
            isinstance(last, dict) and last.get("role") == "tool" and "response" not in raw
        )
        return [_exchange(fields | {"messages": messages}, reply, trace)] * bool(
            reply or ends_in_a_result
        )
    if request := fields.get("request") or fields.get("request_body"):
        response = raw.get("response") or raw.get("response_body")
        reply = [] if _has_failed(fields) else _reply(response, is_body=True)
        return [_exchange(request, reply, trace)] if reply else []
    if trace and {"name", "value"} <= fields.keys():
        word = fields.get("stringvalue") or fields.get("string_value")
        return [Score(trace, fields["name"], word or fields["value"])]
    if trace and "feedback" in fields:
        return list(_mlflow_trace({"trace_id": trace, "assessments": [fields]}, []))
    return _langfuse_observation(fields | {"output": raw.get("output")}, trace)


def _exchange(request: Any, reply: list[Any], trace: str) -> Exchange:
    """The request is that of OpenAI's or Anthropic's API, or only its messages."""
    request = request.get("body", request) if isinstance(request, dict) else {"messages": request}
    if request.get("previous_response_id"):
        raise Unreadable("the request goes on from a `previous_response_id`. Log the whole input.")
    messages = unpack(given := request.get("messages", request.get("input")))
    if reply and given and not isinstance(messages, list):
        messages = [{"role": "user", "content": given}]
    holders = (request, request.get("model_parameters"), request.get("agent"))
    names = ("tools", "functions", "tool_definitions")
    tools = next((h[n] for h in holders if isinstance(h, dict) for n in names if h.get(n)), None)
    if isinstance(messages, list):
        messages = messages[0] if messages and isinstance(messages[0], list) else messages
        # Langfuse's LangChain callback lists the tools as messages.
        listed = [each for each in messages if _is_tool_definition(each)]
        tools = tools or [each["content"] for each in listed]
        messages = [each for each in messages if each not in listed] + reply
    return Exchange(messages, tools, request.get("system") or request.get("instructions"), trace)


def _is_tool_definition(message: Any) -> bool:
    match message:
        case {"role": "tool", "content": {"type": "function", "function": {"name": _}}}:
            return "tool_call_id" not in message
    return False


def _reply(response: Any, is_body: bool = False) -> list[Any]:
    """The messages in an API's response, or in a trace's output, which may be any text or JSON.
    A request that failed has none."""
    match unpack(response):
        case None | "" | {"choices": []}:
            return []
        case {"body": dict(body), "status_code": _}:
            return _reply(body, True)
        case {"choices": [{"message": dict(message)} as choice, *_]}:
            return [message | {"finish_reason": choice.get("finish_reason")}]
        case {"generations": [[{"message": dict(message)}, *_], *_]}:
            return [message.get("kwargs", message) | {"role": "assistant"}]
        case {"role": "assistant" | "model"} | {"type": "ai"} as message:
            return [message]
        case {"output": [{"type": _}, *_] as items} | ([{"type": _} | {"role": _}, *_] as items):
            return list(items)
        case {"tool_calls": _} as message:
            return [{"role": "assistant"} | message]
        case dict(body) if not body or (body.get("error") and is_body):
            return []
        case dict() if is_body:
            raise Unreadable("its `response` is no whole reply of a chat API.")
        case str(text) if is_body and text.startswith(("data:", "event:")):
            raise Unreadable("its `response` is a raw stream. Log the assembled reply.")
    text = response if isinstance(response, str) else json.dumps(response, ensure_ascii=False)
    return [{"role": "assistant", "content": text}]


def _has_failed(fields: Mapping[str, Any]) -> bool:
    status = str(fields.get("status_code") or fields.get("status") or fields.get("level"))
    return bool(re.fullmatch(r"(?i)[45]\d\d|error|failure|failed", status))


def _langfuse_observation(fields: dict[str, Any], trace: str) -> list[Exchange | Score] | None:
    """It also serves any row whose `input` is messages."""
    kind, request = str(fields.get("type", "")).upper(), fields.get("input")
    if kind in ("SPAN", "EVENT", "TOOL", "AGENT", "CHAIN", "RETRIEVER", "EMBEDDING", "GUARDRAIL"):
        return []
    has_messages = isinstance(request, dict) and bool({"messages", "input"} & request.keys())
    if not (has_messages or isinstance(request, list) or kind == "GENERATION"):
        return None
    if not has_messages:
        request = fields | {"messages": request}
    reply = [] if _has_failed(fields) else _reply(fields.get("output"))
    return [_exchange(request, reply, trace)] * bool(reply)


def _mlflow_trace(info: Mapping[str, Any], spans: list[Any]) -> Iterator[Exchange | Score]:
    trace = str(info.get("trace_id") or info.get("request_id") or "")
    for span in spans:
        yield from _span(_attributes(span.get("attributes")), trace)
    for each in info.get("assessments") or ():
        if (value := (each.get("feedback") or {}).get("value")) is not None and each.get(
            "valid", True
        ):
            yield Score(trace, each.get("assessment_name") or each.get("name", ""), value)


def _span(attributes: dict[str, Any], trace: str) -> Iterator[Exchange]:
    if attributes.get("mlflow.spanType") in ("CHAT_MODEL", "LLM"):
        if reply := _reply(attributes.get("mlflow.spanOutputs")):
            exchange = _exchange(attributes.get("mlflow.spanInputs"), reply, trace)
            yield exchange._replace(tools=exchange.tools or attributes.get("mlflow.chat.tools"))
        return
    sent = attributes.get("gen_ai.input.messages") or _numbered(attributes, "gen_ai.prompt.")
    got = attributes.get("gen_ai.output.messages") or _numbered(attributes, "gen_ai.completion.")
    is_chat = attributes.get("gen_ai.operation.name") not in ("invoke_agent", "execute_tool")
    if is_chat and isinstance(sent, list) and isinstance(got, list) and sent and got:
        tools = attributes.get("gen_ai.tool.definitions")
        tools = tools or _numbered(attributes, "llm.request.functions.")
        thoughts = [each for each in got if each.get("role") == "thinking"]
        replies = [{"role": "assistant"} | each for each in got if each not in thoughts]
        messages = [*sent, *thoughts, *replies[:1]]
        yield Exchange(messages, tools, attributes.get("gen_ai.system_instructions"), trace)


def _attributes(given: Any) -> dict[str, Any]:
    """OTLP lists keys and typed values, and MLflow writes each value as JSON."""
    pairs = _untyped({"kvlistValue": {"values": given}}) if isinstance(given, list) else given
    found = dict(pairs or {})
    for key, value in found.items():
        if isinstance(value, str) and (key.startswith("mlflow.") or not re.search(r"\.\d+\.", key)):
            with suppress(ValueError, RecursionError):
                found[key] = json.loads(value)
    return found


def _untyped(value: Any) -> Any:
    match value:
        case {"kvlistValue": dict(own)}:
            return {each["key"]: _untyped(each.get("value")) for each in own.get("values", ())}
        case {"arrayValue": dict(own)}:
            return list(map(_untyped, own.get("values", ())))
        case {"intValue": number}:
            return int(number)
    return next(iter(value.values()), None) if isinstance(value, dict) else value


def _numbered(attributes: Mapping[str, Any], prefix: str) -> list[dict[str, Any]]:
    """Earlier conventions flatten a list into keys such as `gen_ai.prompt.0.tool_calls.1.name`."""
    items: dict[int, dict[str, Any]] = {}
    for key, value in attributes.items():
        if found := re.fullmatch(rf"{re.escape(prefix)}(\d+)\.(.+)", key):
            is_parts = found[2] == "content" and re.match(r'\[\{"type": ?"', str(value))
            items.setdefault(int(found[1]), {})[found[2]] = unpack(value) if is_parts else value
    return [
        item | {"tool_calls": _numbered(item, "tool_calls.")} for _, item in sorted(items.items())
    ]
