"""The tools of a run, and what a model is told about each. A toolbox is also the environment
that has no state."""

import json
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict, dataclass
from typing import Any, Literal, Self

from coa_core.rollouts.tags import CONTEXT, TAGS, USER, Block, escape
from coa_core.system.secrets import scrubbed
from coa_core.types import Setup, Tool

_BUILT_IN = {"wiki_search": "query", "web_search": "query", "crawl_page": "url", "code": "code"}
CallOutcome = Literal["worked", "empty", "failed"]
_LONGEST_KEY = 4096
REPEATED = "You have made this call before. Use its result, or try something else."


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
        """Reads an entry of `tools` in OpenAI's protocol."""
        function = declared.get("function", declared)
        parameters = function.get("parameters") or {"type": "object", "properties": {}}
        return cls(function["name"], function.get("description") or "", parameters)

    @property
    def function(self) -> dict[str, Any]:
        """Returns an entry of `tools` in OpenAI's protocol."""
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
    """Returns the JSON that chat templates write."""
    return json.dumps(value, ensure_ascii=False, default=str)


def json_object(text: str) -> dict[str, Any] | None:
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text), dict):
            return value
    return None


def stored_specs(specs: Iterable[ToolSpec]) -> str:
    return json.dumps([asdict(spec) for spec in specs])


def specs_of(row: Mapping[str, Any]) -> list[ToolSpec]:
    """Returns a trajectory's tools. Version 0.2.0 stored only their tags."""
    if row.get("specs"):
        return [ToolSpec(**spec) for spec in json.loads(row["specs"])]
    return [ToolSpec.of_text(tag) for tag in row["tools"]]


class Toolbox:
    context = ""  # It stands before the question, so episodes that have the same share a prefix.
    opening = ""  # what the environment adds after the question
    ends_at_a_repeat = False  # or else the model is told that it has made that call before

    def __init__(self, tools: Iterable[Tool], max_chars: int = 8000) -> None:
        self._tools = {tool.tag: tool for tool in tools}
        self._max_chars = max_chars

    @property
    def tags(self) -> list[str]:
        return list(self._tools)

    @property
    def specs(self) -> list[ToolSpec]:
        return [ToolSpec.of(tool) for tool in self]

    @property
    def first_blocks(self) -> list[Block]:
        blocks = Block(CONTEXT, self.context), Block(USER, self.opening)
        return [block for block in blocks if block.text]

    def __contains__(self, tag: str) -> bool:
        return tag in self._tools

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._tools.values())

    def is_repeat(self, call: Block, earlier: Iterable[Block]) -> bool:
        """Whether this call could only give what it gave before. An unreadable one has no tool."""
        is_known = call.tag in self and call in earlier
        return is_known and not ToolSpec.of(self._tools[call.tag]).stateful

    def outcome(self, call: Block, result: Block) -> CallOutcome:
        """A call only counts as failed where it changed nothing and can never be the right one."""
        return "worked"

    async def call(self, call: Block) -> str:
        output = await self._tools[call.tag](call.text)
        shown = scrubbed(output[: self._max_chars + _LONGEST_KEY])
        shown = escape(shown, self._tools.keys() - TAGS)  # a format escapes the built-in ones
        is_whole = max(len(output), len(shown)) <= self._max_chars
        return shown if is_whole else f"{shown[: self._max_chars]} […]"

    @asynccontextmanager
    async def episode(
        self, question: str, setup: Setup | None, seed: int
    ) -> AsyncIterator["Toolbox"]:
        """The tools, state and user of one episode."""
        yield self

    def answer(self, reply: str | None, blocks: Sequence[Block]) -> str | None:
        """What is graded and returned of an episode whose last turn has this reply, or none."""
        return reply

    async def user_turn(self, reply: str) -> str | None:
        """What the user says to the agent's reply. None ends the episode."""
        return None

    async def reward(self) -> float | None:
        """Grades the final state. None leaves the grade to the answer alone."""
        return None
