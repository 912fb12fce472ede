"""A chat template as a Go template for Ollama, which reads no Jinja.

The chat template is rendered around stand-in values, and the text between those values fills the
gaps of one Go template.
"""

import json
import logging
import re
from collections.abc import Sequence
from typing import Any

from jinja2 import TemplateError

from coa_core.models.rendering import Renderer

_log = logging.getLogger(__name__)
_ROLES = {"s": "system", "u": "user", "a": "assistant", "c": "assistant", "t": "tool"}
_SCHEMA = {"type": "object", "properties": {}}
_TOOLS = [
    {"type": "function", "function": {"name": name, "description": "", "parameters": _SCHEMA}}
    for name in ("zq1", "zq2")
]
_CALL = {"id": "call00000", "type": "function", "function": {"name": "zqN", "arguments": {"zq": 1}}}
# Line breaks and indents are dropped. <name> is a gap for a Go string, and [name] for plain text,
# which is where Ollama looks for how a call begins.
_GO = """
{{ if .Tools }}
  {{ if .System }}<tools_start>{{ .System }}<to_tools>{{ else }}<only_tools>{{ end }}
  {{ range $n, $_ := .Tools }}{{ if $n }}<between_tools>{{ end }}{{ . }}{{ end }}<after_tools>
{{ else if .System }}<start>{{ .System }}<to_user>{{ else }}<only_user>{{ end }}
{{ $last := "" }}
{{ range .Messages }}{{ if ne .Role "system" }}
  {{ if eq .Role "user" }}{{ if $last }}<to_next_user>{{ end }}{{ .Content }}
  {{ else if eq .Role "tool" }}
    {{ if eq $last "tool" }}<to_next_result>{{ else }}<to_result>{{ end }}{{ .Content }}
  {{ else }}
    {{ if eq $last "tool" }}<after_results>{{ else }}<to_reply>{{ end }}{{ .Content }}
    {{ if .ToolCalls }}{{ range $n, $_ := .ToolCalls }}
      [to_name]{{ .Function.Name }}[to_arguments]{{ .Function.Arguments }}[closing]
    {{ end }}{{ end }}
  {{ end }}
  {{ $last = .Role }}
{{ end }}{{ end }}
{{ if eq $last "tool" }}<after_results>{{ else }}<opening>{{ end }}
"""


def go_template(codec: Renderer) -> str:
    names = ("start", "to_user", "to_reply", "to_next_user", "opening")
    gaps = dict(zip(names, _cut(codec, "suau", ["zqs0", "zqu1", "zqa2", "zqu3"]), strict=True))
    gaps["only_user"] = _cut(codec, "u", ["zqu0"])[0]
    layout = re.sub(r"\n *", "", _GO)
    try:
        gaps |= _tool_gaps(codec)
    except (LookupError, TypeError, TemplateError):
        _log.warning("Ollama cannot be told how this model spells tools, so there it has none.")
        layout = layout.replace(".Tools", '""').replace(".ToolCalls", '""')

    def filled(gap: re.Match[str]) -> str:
        text = gaps.get(gap[2], "")
        quoted = json.dumps(text, ensure_ascii=False)[1:-1].replace('"', "x22")
        return text if gap[1] == "[" or not text else f'{{{{ "{quoted}" }}}}'

    return re.sub(r"([<\[])(\w+)[>\]]", filled, layout)


def _tool_gaps(codec: Renderer) -> dict[str, str]:
    listed = [json.dumps(tool) for tool in _TOOLS]
    names = ("tools_start", "to_tools", "between_tools", "after_tools")
    gaps = dict(zip(names, _cut(codec, "su", ["zqs0", *listed, "zqu1"], _TOOLS), strict=False))
    marks = ["zqc1", *("zqN", '{"zq": 1}') * 2, "zqt2", "zqt3"]
    _, to_name, to_arguments, to_call, _, to_result, *rest = _cut(codec, "uctt", marks, _TOOLS)
    closing = to_call.removesuffix(to_name.lstrip()).rstrip()
    return gaps | {
        "only_tools": _cut(codec, "u", listed[:1], _TOOLS)[0],
        "to_name": to_name.lstrip(),
        "to_arguments": to_arguments,
        "closing": closing,
        "to_result": to_result.removeprefix(closing),
        "to_next_result": rest[0],
        "after_results": rest[1],
    }


def _cut(codec: Renderer, roles: str, marks: Sequence[str], tools: Any = None) -> list[str]:
    """The text before, between and after the marks. `roles` has a letter for each message."""
    messages: list[dict[str, Any]] = []
    for number, role in enumerate(roles):
        calls = {"tool_calls": [_CALL, _CALL]} if role == "c" else {}
        messages.append({"role": _ROLES[role], "content": f"zq{role}{number}", **calls})
    rest, pieces = codec.render(messages, opened=True, thinking=True, tools=tools), []
    for mark in marks:
        piece, found, rest = rest.partition(mark)
        if not found:
            raise LookupError(mark)
        pieces.append(piece)
    return [*pieces, rest]
