"""Markdown code fences, as models write them."""

import re
from typing import NamedTuple

PYTHON = ("py", "python", "python3", "py3", "")

# A fence opens anywhere in a line, and closes at the start or end of one, or where the text ends.
_FENCE = re.compile(
    r"(?<!`)(`{3,}+)(?:[ \t]*+([\w+#-]*+)[ \t\r]*+\n|(python3?|py|sh|sql)[ \t]+)"
    r"(.*?)(?:^[ \t]*+\1|\1(?=[ \t\r]*+$)|\Z)",
    re.DOTALL | re.MULTILINE,
)


class Fence(NamedTuple):
    language: str  # in lower case; may be empty
    body: str  # ends with a newline
    start: int


def fences(text: str) -> list[Fence]:
    return [
        Fence(
            (found[2] or found[3] or "").lower(), found[4].removesuffix("\n") + "\n", found.start()
        )
        for found in _FENCE.finditer(text)
    ]
