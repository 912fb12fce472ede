"""The passages of a corpus, or those that a task file carries. Nothing is held in memory."""

import logging
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from coa_core.data.files.chunks import chunk, chunk_markdown
from coa_core.data.files.decoding import read_text, split_lines
from coa_core.data.files.documents import html_lines, pdf_lines
from coa_core.data.files.folders import RECORDS, parts_of, suffix_of
from coa_core.data.files.record import Record, unpack
from coa_core.data.files.rows import known_names, read_rows
from coa_core.data.files.sources import FileSource, Source
from coa_core.data.files.tables import header_score
from coa_core.system.errors import UserError
from coa_core.types import Passage

_log = logging.getLogger(__name__)
_PROSE = (".txt", ".text", ".md", ".markdown", ".rst")
_DOCUMENTS = {".html": html_lines, ".htm": html_lines, ".xhtml": html_lines, ".pdf": pdf_lines}


def read_passages(source: Source) -> Iterator[Passage]:
    if source.use != "corpus":
        for part in parts_of(source).values():
            if source.use == "unlabelled" and suffix_of(Path(str(part))) == ".txt":
                continue  # It has a question on each line, and no columns.
            for row in islice(read_rows(part), source.limit):
                yield from _carried(row)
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


def _documents(source: Source) -> Iterator[tuple[str, Iterator[Passage]]]:
    for part in parts_of(source, (*_PROSE, *_DOCUMENTS, *RECORDS)).values():
        if isinstance(part, FileSource) and (suffix_of(part.path) in _DOCUMENTS or _is_prose(part)):
            name = Path(part.path.name.removesuffix(".gz")).stem.replace("_", " ")
            read = _DOCUMENTS.get(suffix_of(part.path), _lines)
            yield str(part), chunk_markdown(name, read(part))
        else:
            yield from ((row.where, _passages(row)) for row in read_rows(part))


def _lines(source: FileSource) -> Iterator[str]:
    return split_lines(source.path, read_text(source.path, source.encoding, None))


def _is_prose(source: FileSource) -> bool:
    """Excel names its tab-separated files `.txt`, so those are told by their header."""
    if suffix_of(source.path) != ".txt":
        return suffix_of(source.path) in _PROSE
    known = known_names(source)
    return not any(
        line.startswith('{"') or header_score(line.split("\t"), known) > 1
        for line in islice(_lines(source), 5)
    )


def _passages(row: Record) -> Iterator[Passage]:
    if not row.has("text"):
        if carried := list(_carried(row)):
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


def _carried(row: Record) -> Iterator[Passage]:
    """HotpotQA and 2Wiki, as published or as the Hub and FlashRAG hold them, and MuSiQue."""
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
