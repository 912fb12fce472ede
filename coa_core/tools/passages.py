"""How `wiki_search` looks to a model, whichever index is behind it."""

from collections.abc import Iterable

from coa_core.types import Passage

TAG = "wiki_search"
DESCRIPTION = "Search the encyclopaedia. Give a name or a few words."
NOTHING_FOUND = "No page matches."


def passage_line(passage: Passage) -> str:
    title, text = " ".join(passage.title.split()), " ".join(passage.text.split())
    opens_with_title = text.startswith(title) and not text[len(title) :][:1].isalnum()
    return text if opens_with_title or not title else f"{title}: {text}"


def observation(lines: Iterable[str]) -> str:
    return "\n".join(lines) or NOTHING_FOUND
