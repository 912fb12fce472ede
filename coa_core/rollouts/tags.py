"""The chain-of-agents format: flat `<name>…</name>` blocks inside one assistant turn."""

import re
from collections.abc import Collection
from typing import NamedTuple

ROLE_TAGS = ("think", "plan", "reflection", "suggested_answer", "double_check", "answer")
TOOL_TAGS = ("wiki_search", "web_search", "crawl_page", "code")

_OWN_TAG = re.compile(rf"<(?=/?(?:{'|'.join((*ROLE_TAGS, *TOOL_TAGS, 'observation'))})>)")


class Block(NamedTuple):
    tag: str
    text: str

    def __str__(self) -> str:
        return f"<{self.tag}>{self.text}</{self.tag}>"


def escape(text: str) -> str:
    """Make outside text unable to open or close a block."""
    return _OWN_TAG.sub("&lt;", text)


def last_block(text: str, tags: Collection[str]) -> Block | None:
    """The block that closes last, among those with one of these tags."""
    if not tags:
        return None
    end, tag = max((text.rfind(f"</{tag}>"), tag) for tag in tags)
    start = text.rfind(f"<{tag}>", 0, max(end, 0))
    return None if start < 0 else Block(tag, text[start + len(tag) + 2 : end].strip())
