"""The tools of a run, by tag."""

from collections.abc import Iterable, Iterator

from coa_core.rollouts.tags import TAGS, Block, escape
from coa_core.types import Tool


class Toolbox:
    def __init__(self, tools: Iterable[Tool], max_chars: int = 8000) -> None:
        self._tools = {tool.tag: tool for tool in tools}
        self._max_chars = max_chars

    @property
    def tags(self) -> list[str]:
        return list(self._tools)

    def __contains__(self, tag: str) -> bool:
        return tag in self._tools

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._tools.values())

    async def call(self, call: Block) -> str:
        output = await self._tools[call.tag](call.text)
        output = escape(output, self._tools.keys() - TAGS)  # an episode escapes the built-in ones
        return output if len(output) <= self._max_chars else f"{output[: self._max_chars]} […]"
