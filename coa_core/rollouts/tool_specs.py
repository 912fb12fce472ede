"""What a model is told about a tool, and a call's two forms: its text and its arguments."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any, Self

from coa_core.types import Tool

_BUILT_IN = {"wiki_search": "query", "web_search": "query", "crawl_page": "url", "code": "code"}


@dataclass(frozen=True)
class ToolSpec:
    """The text of a call is a JSON object for a typed tool, and the one argument for any other."""

    name: str
    description: str = ""
    parameters: dict[str, Any] | None = None  # the JSON schema of a typed tool
    text_argument: str = "input"
    stateful: bool = False  # whether the same call may give another result

    @classmethod
    def of(cls, tool: Tool) -> Self:
        return getattr(tool, "spec", None) or cls.of_text(tool.tag, tool.description)

    @classmethod
    def of_text(cls, name: str, description: str = "") -> Self:
        return cls(name, description, None, _BUILT_IN.get(name, "input"))

    @classmethod
    def of_function(cls, declared: Mapping[str, Any]) -> Self:
        """From an entry of `tools` in OpenAI's protocol."""
        function = declared.get("function", declared)
        parameters = function.get("parameters") or {"type": "object", "properties": {}}
        return cls(function["name"], function.get("description") or "", parameters)

    @property
    def function(self) -> dict[str, Any]:
        """As an entry of `tools` in OpenAI's protocol."""
        parameters = self.parameters or {
            "type": "object",
            "properties": {self.text_argument: {"type": "string"}},
            "required": [self.text_argument],
        }
        function = {"name": self.name, "description": self.description, "parameters": parameters}
        return {"type": "function", "function": function}

    @property
    def usage(self) -> str:
        if self.parameters is None:
            return self.description
        return f"{self.description} Its input is JSON with this schema: {as_json(self.parameters)}"

    def arguments(self, text: str) -> dict[str, Any]:
        given = None if self.parameters is None else json_object(text)
        return {self.text_argument: text} if given is None else given

    def text(self, arguments: Mapping[str, Any]) -> str:
        if self.parameters is not None or len(arguments) != 1:
            return as_json(arguments)
        (value,) = arguments.values()
        return value if isinstance(value, str) else as_json(value)


def as_json(value: object) -> str:
    """As chat templates write it."""
    return json.dumps(value, ensure_ascii=False, default=str)


def json_object(text: str) -> dict[str, Any] | None:
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text), dict):
            return value
    return None


def stored_specs(specs: Iterable[ToolSpec]) -> str:
    return json.dumps([asdict(spec) for spec in specs])


def specs_of(row: Mapping[str, Any]) -> list[ToolSpec]:
    """Of a trajectory. One that version 0.2.0 stored has only its tools' tags."""
    if row.get("specs"):
        return [ToolSpec(**spec) for spec in json.loads(row["specs"])]
    return [ToolSpec.of_text(tag) for tag in row["tools"]]
