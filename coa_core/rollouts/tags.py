"""The chain-of-agents format: flat `<name>…</name>` blocks inside one assistant turn."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

REVIEW_TAGS = ("reflection", "suggested_answer", "double_check")
ROLE_TAGS = ("think", "plan", *REVIEW_TAGS, "answer")
TOOL_TAGS = ("wiki_search", "web_search", "crawl_page", "code")
USER = "user-turn"  # the user's later words. No function's name has a hyphen.
CONTEXT = "task-context"  # what the environment puts before the question, such as a schema
SQL = "sql"  # It is not among the tags, so a tool of the user's may have this name instead.
SUPPLIED = ("observation", USER, CONTEXT)  # by the runtime, and so never trained
TAGS = (*ROLE_TAGS, *TOOL_TAGS, *SUPPLIED)
TAG_NAME = r"[A-Za-z][A-Za-z0-9_.-]*"
# The score that ends a double check, as in "3", "Score: 3." or "3/4".
SCORE = r"(?:^|\D)([1-4])(?:/4)?\D*$"
# The last line of an observation from a program that failed.
ERROR = r"(?:^|\n)[\w.]*(?:Error|Exception)\b.*$"
_OPENING = re.compile(rf"<({TAG_NAME})>")
_SELF_REVIEW = re.compile(rf"<({'|'.join(REVIEW_TAGS)})>.*?</\1>", re.S)
_SUPPLIED_TAG = re.compile(rf"</?({'|'.join(SUPPLIED)})>|</?tool_response>\n?")
_TOOL = "Tool:"


class Block(NamedTuple):
    tag: str
    text: str

    def __str__(self) -> str:
        return f"<{self.tag}>{self.text}</{self.tag}>"


def is_failed_query(observation: str) -> bool:
    return observation.startswith("Error: ")


def escape(text: str, tags: Collection[str] = TAGS) -> str:
    """Make outside text unable to open or close a block."""
    names = "|".join(map(re.escape, tags))
    return re.sub(rf"<(?=/?(?:{names})>)", "&lt;", text) if tags else text


def read_blocks(text: str) -> list[Block]:
    """The closed blocks of a transcript, in order. Text between them is left out."""
    blocks, at = [], 0
    unclosed: set[str] = set()  # so that many opening tags cost one search
    while opened := _OPENING.search(text, at):
        tag, at = opened[1], opened.end()
        if tag in unclosed or (end := text.find(f"</{tag}>", at)) < 0:
            unclosed.add(tag)
        else:
            blocks.append(Block(tag, text[at:end].strip()))
            at = end
    return blocks


def last_block(text: str, tags: Collection[str]) -> Block | None:
    """The block that closes last, among those with one of these tags."""
    if not tags:
        return None
    end, tag = max((text.rfind(f"</{tag}>"), tag) for tag in tags)
    start = text.rfind(f"<{tag}>", 0, max(end, 0))
    return None if start < 0 else Block(tag, text[start + len(tag) + 2 : end].strip())


def without_closing_review(blocks: Sequence[Block]) -> list[Block]:
    """A review earlier in the run stays, since it explains the new plan that follows it."""
    kept = list(blocks)
    while len(kept) > 1 and kept[-1].tag == "answer" and kept[-2].tag in REVIEW_TAGS:
        del kept[-2]
    return kept


def score_of(double_check: str) -> int | None:
    found = re.search(SCORE, double_check)
    return int(found[1]) if found else None


def as_pieces(blocks: Sequence[Block]) -> list[tuple[str, bool]]:
    """Each in its tags, and whether the policy wrote it."""
    return [(str(Block(tag, escape(text))), tag not in SUPPLIED) for tag, text in blocks]


def shown(pieces: Sequence[tuple[str, bool]]) -> str:
    """A solution's steps, without its praise of itself. No model can write a tool's line."""
    lines = []
    for text, own in pieces:
        if own:
            text = re.sub(r"</\w+>", "\n", _SELF_REVIEW.sub("", text))
            text = re.sub(r"<(\w+)>", lambda tag: f"{tag[1].capitalize()}: ", text)
            lines.append(text.replace(_TOOL, "Tool -").strip())
        else:
            speaker = "User:" if text.startswith(f"<{USER}>") else _TOOL
            lines.append(f"{speaker} {_SUPPLIED_TAG.sub('', text)}")
    return "\n".join(lines)
