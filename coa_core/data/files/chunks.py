"""Cutting documents into passages that are cheap to show to a model."""

import re
import unicodedata
from collections.abc import Iterable, Iterator

from coa_core.types import Passage

PASSAGE_CHARS = 1200  # about 200 words, so a corpus of 100-word passages is left as it is
_BREAKS = (re.compile(r"\n\s*\n"), re.compile(r"[.!?][\"')”]?\s|[。！？]"), re.compile(r"\s"))
_HEADING = re.compile(r"#{1,6} +(.*?)[ #]*$")


def chunk(title: str, text: str) -> Iterator[Passage]:
    """Cut at a paragraph's end if there is one, else at a sentence's, else at a word's."""
    title, text = (unicodedata.normalize("NFC", part) for part in (title, text))
    title, start = " ".join(title.split()), 0
    while start < len(text):
        end = len(text)
        if end - start > PASSAGE_CHARS:
            # Leave enough for the last passage to be more than a scrap.
            limit = min(start + PASSAGE_CHARS, end - PASSAGE_CHARS // 6)
            gaps = ([*b.finditer(text, start + PASSAGE_CHARS // 3, limit)] for b in _BREAKS)
            end = next((found[-1].end() for found in gaps if found), limit)
        if words := " ".join(text[start:end].split()):
            yield Passage(title, words)
        start = end


def chunk_markdown(name: str, lines: Iterable[str]) -> Iterator[Passage]:
    """A heading starts a new passage. The title is the page's own, or else `name`."""
    title, titled, fenced, has_body = name, False, False, False
    section: list[str] = []
    size = 0
    for line in _front_matter_as_heading(iter(lines)):
        fenced ^= line.lstrip().startswith(("```", "~~~"))
        heading = None if fenced or len(line) > 300 else _HEADING.match(line.rstrip())
        if heading and not titled and line.startswith("# "):
            title, titled = heading[1], True
            continue
        if has_body and (heading or size > 100 * PASSAGE_CHARS):
            yield from chunk(title, "".join(section))
            section, size, has_body, titled = [], 0, False, True
        section.append(f"{heading[1]}:\n" if heading else line)
        size += len(line)
        has_body |= not heading and bool(line.strip())
    yield from chunk(title, "".join(section))


def _front_matter_as_heading(lines: Iterator[str]) -> Iterator[str]:
    held = [next(lines, "")]
    if held[0].strip() == "---":
        for line in lines:
            held.append(line)
            if line.strip() == "---":
                titles = [entry[6:].strip(" \n\"'") for entry in held if entry.startswith("title:")]
                held = [f"# {title}\n" for title in titles[:1]]
                break
            if len(held) > 100:
                break
    yield from held
    yield from lines
