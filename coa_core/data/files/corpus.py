"""The passages of a corpus, or those that a task file carries. Nothing is held whole in memory."""

import logging
import re
import unicodedata
import warnings
from collections.abc import Iterable, Iterator
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import Any

from coa_core.data.files.decoding import open_bytes, read_text, split_lines
from coa_core.data.files.record import Record, unpack
from coa_core.data.files.rows import known_names, read_rows
from coa_core.data.files.sources import RECORDS, FileSource, Source, parts_of, suffix_of
from coa_core.data.files.tables import header_score
from coa_core.system.errors import UserError
from coa_core.types import Passage

_log = logging.getLogger(__name__)
_PROSE = (".txt", ".text", ".md", ".markdown", ".rst")
_MAX_BYTES = 200_000_000
PASSAGE_CHARS = 1200  # about 200 words, so a corpus of 100-word passages is left as it is
_BREAKS = (re.compile(r"\n\s*\n"), re.compile(r"[.!?][\"')”]?\s|[。！？]"), re.compile(r"\s"))
_HEADING = re.compile(r"#{1,6} +(.*?)[ #]*$")


def read_passages(source: Source) -> Iterator[Passage]:
    if source.use != "corpus":
        for part in parts_of(source, quiet=True).values():
            if source.use == "unlabelled" and suffix_of(Path(str(part))) == ".txt":
                continue  # It has a question on each line, and no columns.
            for row in islice(read_rows(part), source.limit):
                yield from _task_passages(row)
        return
    total = empty = 0
    first_empty = ""
    for where, passages in islice(_documents(source), source.limit):
        total += 1
        if first := next(passages, None):
            yield first
            yield from passages
        else:
            empty, first_empty = empty + 1, first_empty or where
    if empty == total:
        raise UserError(f"{source} holds no text. Check that it is the right file or folder.")
    if empty:
        _log.warning("Documents without text: %d. The first is %s.", empty, first_empty)


def chunk(title: str, text: str) -> Iterator[Passage]:
    """Cuts text into passages, at a paragraph's end, else a sentence's, else a word's."""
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


def _documents(source: Source) -> Iterator[tuple[str, Iterator[Passage]]]:
    for part in parts_of(source, (*_PROSE, *_READERS, *RECORDS)).values():
        if isinstance(part, FileSource) and (suffix_of(part.path) in _READERS or _is_prose(part)):
            name = Path(part.path.name.removesuffix(".gz")).stem.replace("_", " ")
            read = _READERS.get(suffix_of(part.path), _lines)
            yield str(part), _chunk_markdown(name, read(part))
        else:
            yield from ((row.where, _passages(row)) for row in read_rows(part))


def _lines(source: FileSource) -> Iterator[str]:
    return split_lines(source.path, read_text(source.path, source.encoding, None))


def _is_prose(source: FileSource) -> bool:
    """Tells prose from records. Excel saves TSV as `.txt`, so there the header decides."""
    if suffix_of(source.path) != ".txt":
        return suffix_of(source.path) in _PROSE
    known = known_names(source)
    return not any(
        line.startswith('{"') or header_score(line.split("\t"), known) > 1
        for line in islice(_lines(source), 5)
    )


def _passages(row: Record) -> Iterator[Passage]:
    if not row.has("text"):
        if carried := list(_task_passages(row)):
            return iter(carried)
        raise row.error(
            f"no `contents` or `text` among the fields {row.listing()}. "
            "Name the field, as in `columns: {text: NAME}`."
        )
    title, text = row.text("title"), _joined(row, row.get("text"))
    if row.has("contents") and not row.is_mapped("text") and "\n" in text:
        heading, _, body = text.partition("\n")
        if len(heading) > 1 and heading[0] == heading[-1] == '"':
            heading = heading[1:-1].replace('""', '"')
        if heading == title or (not title and len(heading) < 300):
            title, text = heading, body
    return chunk(title, text)


def _task_passages(row: Record) -> Iterator[Passage]:
    """Yields a task's own passages: MuSiQue, HotpotQA or 2Wiki (original, Hub or FlashRAG)."""
    nested = unpack(row.get("metadata"))
    value = row.get("paragraphs") or row.get("context")
    value = unpack(value or (nested.get("context") if isinstance(nested, dict) else None))
    if isinstance(value, dict) and isinstance(value.get("title"), list):
        texts = value.get("sentences") or value.get("content") or []
        if len(texts) != len(value["title"]):
            raise row.error("`context` has unequal numbers of titles and paragraphs. Pair them.")
        value = [list(pair) for pair in zip(value["title"], texts, strict=True)]
    for item in value if isinstance(value, list) else ():
        if isinstance(item, dict):
            paragraph = Record(row.where, item, {})
            item = [paragraph.get("title"), paragraph.get("text") or paragraph.get("sentences")]
        title, text = item if isinstance(item, list) and len(item) == 2 else ("", item)
        yield from chunk(row.as_text(title, "title"), _joined(row, text))


def _joined(row: Record, text: Any) -> str:
    sentences = text if isinstance(text, list) else [text]
    return " ".join(row.as_text(sentence, "text") for sentence in sentences).strip()


def _html_lines(source: FileSource) -> Iterator[str]:
    """Yields a page's title and main text as Markdown, with tables but no menus or scripts."""
    with warnings.catch_warnings(action="ignore"):  # about its downloader, which is not used
        import trafilatura

    tree = trafilatura.load_html("".join(read_text(source.path, source.encoding, _MAX_BYTES)))
    if tree is not None:
        if title := " ".join((tree.findtext(".//title") or "").split()):
            yield f"# {title}\n"
        text = trafilatura.extract(tree, output_format="markdown", favor_recall=True)
        yield from (text or "").splitlines(keepends=True)


def _pdf_lines(source: FileSource) -> Iterator[str]:
    """Yields the text of each page. A scanned page has none."""
    import pypdf

    with open_bytes(source.path, _MAX_BYTES) as file:
        content = BytesIO(file.read())
    try:
        for page in pypdf.PdfReader(content).pages:
            yield f"{page.extract_text()}\n\n"
    except Exception as error:  # a damaged file raises errors of many classes
        raise UserError(
            f"{source} is a damaged or password-protected PDF ({type(error).__name__}). "
            "Save it again without a password, or take it out."
        ) from None


def _chunk_markdown(name: str, lines: Iterable[str]) -> Iterator[Passage]:
    """Starts a passage at each heading. The title is the page's own, or else `name`."""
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


# This comes last because it names the functions above.
_READERS = {".html": _html_lines, ".htm": _html_lines, ".xhtml": _html_lines, ".pdf": _pdf_lines}
