"""Tool calls and their results in a model's own chat template.

An episode only ever grows. What follows a turn is therefore cut from a short stand-in
conversation, and earlier turns are never rendered again, since many templates would rewrite them.
"""

import json
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

from jinja2 import TemplateError

from coa_core.rollouts.tags import escape
from coa_core.rollouts.toolbox import ToolSpec, as_json, json_object
from coa_core.system.errors import UserError
from coa_core.types import AssistantTurn, Tokens, ToolCall

_LISTING = r"""
{%- if tools -%}
  {%- set listing = namespace(text='You can call these tools:') -%}
  {%- for tool in tools -%}
    {%- set own = tool.function if tool.function is defined else tool -%}
    {%- set entry = {'name': own.name, 'description': own.description or '',
                     'parameters': own.parameters or {}} -%}
    {%- set listing.text = listing.text ~ '\n' ~ (entry | tojson) -%}
  {%- endfor -%}
  {%- set listed = listing.text ~ '\nTo call one, write:\n<tool_call>\n'
                   ~ '{"name": NAME, "arguments": {...}}\n</tool_call>' -%}
  {%- if messages[0].role == 'system' -%}
    {%- set joined = messages[0].content ~ '\n\n' ~ listed -%}
    {%- set messages = [{'role': 'system', 'content': joined}] + messages[1:] -%}
  {%- else -%}
    {%- set messages = [{'role': 'system', 'content': listed}] + messages -%}
  {%- endif -%}
{%- endif -%}
{%- set tools = none -%}
"""
_CALLS = r"""
{%- set plain = namespace(messages=[], text='') -%}
{%- for each in messages -%}
  {%- set plain.text = each.content or '' -%}
  {%- for call in each.tool_calls or [] -%}
    {%- set given = call.function.arguments -%}
    {%- set plain.text = plain.text ~ ('\n' if plain.text and plain.text[-1] != '\n' else '')
          ~ '<tool_call>\n{"name": ' ~ (call.function.name | tojson) ~ ', "arguments": '
          ~ (given if given is string else given | tojson) ~ '}\n</tool_call>' -%}
  {%- endfor -%}
  {%- if each.role == 'tool' -%}
    {%- set plain.text = '<tool_response>\n' ~ plain.text ~ '\n</tool_response>' -%}
    {%- if not loop.first and loop.previtem.role == 'tool' -%}
      {%- set plain.text = plain.messages[-1].content ~ '\n' ~ plain.text -%}
      {%- set plain.messages = plain.messages[:-1] -%}
    {%- endif -%}
  {%- endif -%}
  {%- set role = 'user' if each.role == 'tool' else each.role -%}
  {%- set plain.messages = plain.messages + [{'role': role, 'content': plain.text}] -%}
{%- endfor -%}
{%- set messages = plain.messages %}
"""
_warn_once = cache(logging.getLogger(__name__).warning)
_MARK, _NAME = "zq7mark", "zq7tool"
_TOOLS = [ToolSpec(_NAME, "zq7description").function]
_ASKED = {"role": "user", "content": "?"}
_MARKERS = ("tool_call", "tool_response", "think")
_HERMES = re.compile(r"<tool_call>(.*?)(?:</tool_call>|\Z)", re.S)


def plain_tools(lists_tools: bool) -> str:
    """Turns calls and results into the text of ordinary messages, spelt as Hermes has them."""
    return ("" if lists_tools else _LISTING.lstrip()) + _CALLS.lstrip()


def defaults(system: str) -> str:
    """Thinking is on, and a conversation that has no system message gets this one."""
    thinking = "{%- set enable_thinking = enable_thinking is not false %}\n"
    return thinking + bool(system) * (
        "{%- if messages[0].role != 'system' -%}\n"
        f"  {{%- set messages = [{{'role': 'system', 'content': {system!a}}}] + messages -%}}\n"
        "{%- endif %}\n"
    )


def tool_response(result: str) -> str:
    return f"<tool_response>\n{escape(result, _MARKERS)}\n</tool_response>"


def _calling(count: int) -> dict[str, Any]:
    function = {"name": _NAME, "arguments": {"input": _MARK}}
    calls = [{"id": f"call{n:05}", "type": "function", "function": function} for n in range(count)]
    return {"role": "assistant", "content": "", "tool_calls": calls}


def _results(texts: Sequence[str]) -> list[dict[str, Any]]:
    return [
        {"role": "tool", "tool_call_id": f"call{n:05}", "content": escape(text, _MARKERS)}
        for n, text in enumerate(texts)
    ]


class NativeTemplate:
    """`parser` is vLLM's name for how calls are spelt. `prelude` is Jinja that goes before the
    model's template, and supplies what that lacks."""

    def __init__(self, codec: Tokens, thinking: bool) -> None:
        self._codec, self._thinking = codec, thinking
        self.parser, self.prelude, shown = "hermes", "", ""
        with suppress(TemplateError, TypeError):
            shown = self._render([_ASKED, _calling(1), *_results(["zq7result"])], _TOOLS)
        if as_json({"name": _NAME, "parameters": {"input": _MARK}}) in shown:
            self.parser = "llama3_json"
        elif _spelt(ToolCall(_NAME, {"input": _MARK})) not in shown:
            # SmolLM3 lists tools and asks for such calls, but leaves them out of a conversation.
            asks = "<tool_call>" in shown and "zq7result" in shown and _MARK not in shown
            self.prelude = plain_tools(lists_tools=asks and "zq7description" in shown)
            if not asks:
                _warn_once(
                    f"The chat template of {codec.name} has no tool calls of the Hermes or Llama "
                    "kind. Plain Hermes ones are added to it, here and in an export."
                )

    @property
    def around_name(self) -> tuple[str, str]:
        """The text of a call before its tool's name, and from there to its arguments."""
        if self.parser == "hermes":
            return '<tool_call>\n{"name": "', '", "arguments":'
        return '{"name": "', '", "parameters":'

    def prompt(
        self, messages: Sequence[Mapping[str, Any]], tools: Sequence[Mapping[str, Any]]
    ) -> list[int]:
        veiled = self._codec.veiled(list(messages))
        return self._codec.tokens_of(self._opened(veiled, self._codec.veiled(list(tools))))

    def continuation(self, results: Sequence[str], user: str) -> list[int]:
        """Returns the tokens between the end of the policy's turn and the start of its next."""
        # Llama's templates refuse several calls in one turn, but take several results.
        turn = _calling(1) if results else {"role": "assistant", "content": _MARK}
        later = _results(results) + ([{"role": "user", "content": user}] if user else [])
        text = self._opened([_ASKED, turn, *self._codec.veiled(later)], _TOOLS)
        tokens = self._codec.tokens_of(text.partition(_MARK)[2])
        end = next((at for at, token in enumerate(tokens) if token in self._codec.ends), None)
        if end is None:
            raise UserError(
                f"The chat template of {self._codec.name} ends no turn with a token. "
                "Set agent.format to tags."
            )
        return tokens[end + 1 :]

    def spell(self, turn: AssistantTurn) -> list[int]:
        reasoning, text = self._codec.veiled([escape(turn.reasoning, _MARKERS), turn.text])
        parts = [escape(text, _MARKERS)] if text else []
        for name, arguments in filter(None, turn.calls):
            call = ToolCall(name, self._codec.veiled(arguments))
            bare = as_json({"name": call.name, "parameters": call.arguments})
            parts.append(_spelt(call) if self.parser == "hermes" else bare)
        thought = f"<think>\n{reasoning}\n</think>\n\n" if reasoning else ""
        return [*self._codec.tokens_of(thought + "\n".join(parts)), self._codec.end]

    def read(self, tokens: Sequence[int]) -> AssistantTurn:
        kept = [f"<{slash}{name}>" for name in _MARKERS for slash in ("", "/")]
        reasoning, closed, text = self._codec.decode_keeping(tokens, kept).partition("</think>")
        if not closed and not reasoning.lstrip().startswith("<think>"):
            reasoning, text = "", reasoning
        reasoning, text = reasoning.replace("<think>", "", 1).strip(), text.strip()
        if self.parser == "hermes":
            calls = [_call(json_object(body)) for body in _HERMES.findall(text)]
            return AssistantTurn(reasoning, _HERMES.sub("", text).strip(), calls)
        if re.match(r'\{\s*"(name|type)"', text):
            return AssistantTurn(reasoning, "", list(map(_call, _objects(text))))
        return AssistantTurn(reasoning, text, [])

    def _render(self, messages: list[Any], tools: list[Any], opened: bool = False) -> str:
        return self._codec.render(messages, opened, self._thinking, tools or None, self.prelude)

    def _opened(self, messages: list[Any], tools: list[Any]) -> str:
        try:
            return re.sub(r"<think>\s*\Z", "", self._render(messages, tools, opened=True))
        except TemplateError as error:
            raise UserError(
                f"The chat template of {self._codec.name} refuses this conversation ({error}). "
                "Set agent.format to tags."
            ) from None


def _spelt(call: ToolCall) -> str:
    return f"<tool_call>\n{as_json(call._asdict())}\n</tool_call>"


def _call(found: Any) -> ToolCall | None:
    if not isinstance(found, dict) or not isinstance(found.get("name"), str):
        return None
    arguments = found.get("arguments", found.get("parameters"))
    if isinstance(arguments, str):  # as OpenAI's protocol has them, and as Granite often writes
        arguments = json_object(arguments)
    return ToolCall(found["name"], arguments) if isinstance(arguments, dict) else None


def _objects(text: str) -> Iterator[Any]:
    """JSON values that follow each other, and None for a rest that is none."""
    while text:
        try:
            value, end = json.JSONDecoder().raw_decode(text)
        except (ValueError, RecursionError):
            value, end = None, len(text)
        yield value
        text = text[end:].lstrip("; \n")


@lru_cache(16)
def native_template(codec: Tokens, thinking: bool) -> NativeTemplate:
    return NativeTemplate(codec, thinking)
