"""The tools of a run, by tag. It is also the environment that has no state and no user."""

from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager
from typing import Literal

from coa_core.rollouts.tags import CONTEXT, TAGS, USER, Block, escape
from coa_core.rollouts.tool_specs import ToolSpec
from coa_core.system.secrets import scrubbed
from coa_core.types import Setup, Tool

CallOutcome = Literal["worked", "empty", "failed"]
_LONGEST_KEY = 4096
REPEATED = "You have made this call before. Use its result, or try something else."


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
        """Of the final state. None leaves the grade to the answer alone."""
        return None
