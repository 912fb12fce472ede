"""`wiki_search` over a local BM25 index, in which a query that names a page finds that page."""

import asyncio
import hashlib
import math
import re
import sqlite3
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import cast

from tantivy import (
    DocAddress,
    Document,
    FieldType,
    Filter,
    Index,
    Occur,
    Query,
    SchemaBuilder,
    TextAnalyzer,
    TextAnalyzerBuilder,
    Tokenizer,
)

from coa_core.system.digests import digest_of
from coa_core.system.errors import UserError
from coa_core.types import Passage

TAG = "wiki_search"
DESCRIPTION = "Search the encyclopaedia. Give a name or a few words."
NOTHING_FOUND = "No page matches."
_DIGEST = "passages.sha256"
_HEAP_BYTES = 256_000_000
_QUERY_CHARS, _QUERY_WORDS, _NAME_WORDS = 2000, 64, 12
_TITLE_WEIGHT = 0.5  # A query word counts this much in a title, and 1 in the text.
_NAME_WEIGHT = 1.0  # A whole title in the query counts this much, times its words' rarity.
_LEAD = "¶"  # After a name, this marks a page's first passage. No word has this character.
_SPARE_HITS = 16  # fetched beyond `top_k`, so that most ties need no second search
_TIE = 1e-5  # relative; float32 sums differ by about this with the order of their terms
_STOP_WORDS = """a an and are as at be been but by did do does for from had has have he her his how
    if in into is it its of on or s she such than that the their then there these they this to was
    were what when where which who whom whose why will with""".split()  # noqa: SIM905
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]")  # Thai, kana and Han


def passage_line(passage: Passage) -> str:
    title, text = " ".join(passage.title.split()), " ".join(passage.text.split())
    opens_with_title = text.startswith(title) and not text[len(title) :][:1].isalnum()
    return text if opens_with_title or not title else f"{title}: {text}"


def observation(lines: Iterable[str]) -> str:
    return "\n".join(lines) or NOTHING_FOUND


def build_index(passages: Iterable[Passage], folder: Path) -> int:
    """Replaces the index in `folder`, and returns how many distinct passages it holds."""
    schema = SchemaBuilder()
    schema.add_text_field("text", tokenizer_name="stems", index_option="freq")
    schema.add_text_field("title", tokenizer_name="stems", index_option="freq")
    schema.add_text_field("name", tokenizer_name="raw", index_option="freq")
    schema.add_bytes_field("line", stored=True)
    schema.add_unsigned_field("position", fast=True)
    folder.mkdir(parents=True, exist_ok=True)
    index = Index(schema.build(), str(folder), reuse=False)
    index.register_tokenizer("stems", _stems())
    words, count, content = _words().build(), 0, hashlib.sha256()
    earlier = None
    with index.writer(_HEAP_BYTES, num_threads=1) as writer:
        for passage in _distinct(passages):
            line, title = passage_line(passage), _normal(passage.title)
            document = Document()
            document.add_text("text", _normal(line))
            document.add_text("title", title)
            # "Ed Wood (film)" also answers to "Ed Wood".
            for name in dict.fromkeys((title, title.partition(" (")[0])):
                for mark in ("", _LEAD) if title != earlier else ("",):
                    document.add_text("name", " ".join(words.analyze(name)) + mark)
            earlier = title
            document.add_bytes("line", line.encode(errors="replace"))
            document.add_unsigned("position", count)
            writer.add_document(document)
            content.update(f"{title}\0{line}\0".encode(errors="replace"))
            count += 1
    (folder / _DIGEST).write_text(content.hexdigest())
    return count


def index_digest(folder: Path) -> str:
    """Returns a hash of the indexed passages. The index's own files have random names."""
    named = folder / _DIGEST
    return named.read_text() if named.is_file() else ""


def note_digest(folder: Path) -> None:
    """Writes the digest, on which alone later stages depend, if `build_index` did not."""
    if not (named := folder / _DIGEST).is_file():
        named.write_text(digest_of(folder))


class LocalSearch:
    tag = TAG
    description = DESCRIPTION

    def __init__(self, folder: Path, top_k: int) -> None:
        try:
            index = Index.open(str(folder))
        except (ValueError, OSError):
            raise UserError(f"{folder} holds no search index. Run `dvc repro prepare`.") from None
        index.config_reader("manual")
        self._schema, self._searcher, self._top_k = index.schema, index.searcher(), top_k

    async def __call__(self, text: str) -> str:
        return await asyncio.to_thread(self._search, text)

    def _search(self, text: str) -> str:
        documents = map(self._searcher.doc, self._best(self._query(text)))
        return observation(bytes(document["line"][0]).decode() for document in documents)

    def _query(self, text: str) -> Query:
        """Builds the query from terms and never parses it, so no text is a syntax error."""
        words = _words().build().analyze(_normal(text[:_QUERY_CHARS]))[:_QUERY_WORDS]
        stemmer = _stems()
        stems = [stemmer.analyze(word) for word in words]  # none for a stop word
        terms = {("text", stem): 1.0 for found in stems for stem in found}
        terms |= {("title", stem): _TITLE_WEIGHT for found in stems for stem in found}
        rarity = [sum(self._idf("text", stem) for stem in found) or 0.1 for found in stems]
        for start in range(len(words)):
            for end in range(start + 1, min(start + _NAME_WORDS, len(words)) + 1):
                name = " ".join(words[start:end])
                meaningful = any(stems[start:end]) or not any(stems)
                if meaningful and self._searcher.doc_freq("name", name):
                    # Every title is rare as a title: "Film" must count only as much as "film".
                    weight = _NAME_WEIGHT * sum(rarity[start:end])
                    terms["name", name] = weight / self._idf("name", name)
        if whole := terms.get(("name", " ".join(words))):  # a bare name asks for the page's start
            terms["name", " ".join(words) + _LEAD] = whole
        clauses = [
            Query.boost_query(Query.term_query(self._schema, field, term, "freq"), weight)
            for (field, term), weight in terms.items()
        ]
        return Query.boolean_query([(Occur.Should, clause) for clause in clauses])

    def _idf(self, field: str, term: str) -> float:
        having = self._searcher.doc_freq(field, term)
        return math.log(1 + (self._searcher.num_docs - having + 0.5) / (having + 0.5))

    def _best(self, query: Query) -> list[DocAddress]:
        """Returns the top hits, with ties to the earlier passage. Tantivy's order varies by merge.

        When more passages tie for the last place than were fetched, only an earlier one can take
        that place, so the search is repeated on the passages up to the one that holds it.
        """
        limit, narrowed = self._top_k + _SPARE_HITS, query
        found: dict[int, tuple[float, DocAddress]] = {}  # by position
        while hits := self._searcher.search(narrowed, limit, count=False).hits:
            positions = self._searcher.fast_field_values("position", [hit[1] for hit in hits])
            found |= zip(cast(list[int], positions), hits, strict=True)
            level, last = _ranked(found)[: self._top_k][-1]
            if len(hits) < limit or hits[-1][0] <= level * (1 - _TIE):
                break
            earlier = Query.range_query(self._schema, "position", FieldType.Unsigned, 0, last)
            unscored = Query.const_score_query(earlier, 0)
            narrowed = Query.boolean_query([(Occur.Must, query), (Occur.Must, unscored)])
        return [found[position][1] for _, position in _ranked(found)[: self._top_k]]


def _ranked(found: Mapping[int, tuple[float, DocAddress]]) -> list[tuple[float, int]]:
    """Returns (score, position), best first. Scores that differ only by rounding are tied."""
    levels: list[tuple[float, int]] = []
    for score, position in sorted(((hit[0], at) for at, hit in found.items()), reverse=True):
        ties = levels and score > levels[-1][0] * (1 - _TIE)
        levels.append((levels[-1][0] if ties else score, position))
    return sorted(levels, key=lambda each: (-each[0], each[1]))


def _distinct(passages: Iterable[Passage]) -> Iterator[Passage]:
    with closing(sqlite3.connect("")) as seen:  # a temporary file, so memory stays bounded
        seen.execute("PRAGMA cache_size = -64000")
        seen.execute("CREATE TABLE seen (digest BLOB PRIMARY KEY) WITHOUT ROWID")
        for passage in passages:
            content = f"{passage.title}\0{passage.text}".encode(errors="replace")
            digest = hashlib.blake2b(content, digest_size=16).digest()
            if seen.execute("INSERT OR IGNORE INTO seen VALUES (?)", (digest,)).rowcount:
                yield passage


def _normal(text: str) -> str:
    if text.isascii():
        return text
    text = unicodedata.normalize("NFKC", text.encode(errors="replace").decode())
    return _UNSPACED.sub(r" \g<0> ", text)


def _words() -> TextAnalyzerBuilder:
    builder = TextAnalyzerBuilder(Tokenizer.simple()).filter(Filter.remove_long(100))
    return builder.filter(Filter.lowercase()).filter(Filter.ascii_fold())


def _stems() -> TextAnalyzer:
    builder = _words().filter(Filter.custom_stopword(_STOP_WORDS))
    return builder.filter(Filter.stemmer("english")).build()
