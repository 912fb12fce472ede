"""A transcript as the spans of a trace: one an agent, or a tool with its observation."""

import re

_BLOCK = re.compile(r"<(\w+)>(.*?)</\1>(?:\s*<observation>(.*?)</observation>)?", re.S)
_MOST_CHARS = 100_000


def spans_of(transcript: str) -> list[tuple[str, str, str | None, str]]:
    """Name, type, input and output."""
    blocks = (found.groups() for found in _BLOCK.finditer(transcript[:_MOST_CHARS]))
    return [
        (tag, "AGENT", None, text) if seen is None else (tag, "TOOL", text, seen)
        for tag, text, seen in blocks
    ]
