"""Finds questions that are both trained on and tested.

Two questions overlap if one is the other, or stands in it as whole sentences. Case, spacing,
quotation marks, closing punctuation and the order of options do not count. Every word, number and
operator does, and so does the database or the starting state where both questions have one.

A question becomes a few hashes, its marks. Comparing them is a join, so it takes linear time, and a
checkpoint can keep them without keeping anyone's text.
"""

import hashlib
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, islice, pairwise, product
from typing import NamedTuple, Self
from zlib import crc32

import polars as pl

from coa_core.data.files.choices import LABEL, options_in
from coa_core.data.files.record import plain_name
from coa_core.rollouts.conversation import Conversation, without_times
from coa_core.rollouts.tags import USER, Block
from coa_core.sql.catalogue import database_name
from coa_core.types import Problem

_SCHEMA = pl.Schema({"id": pl.String, "key": pl.UInt64, "context": pl.UInt64, "whole": pl.Boolean})
_SHORTEST_PART = 4  # in tokens; with fewer, "Thank you" would tie any two texts together
_PRIME, _BASE = 2**61 - 1, 0x1F3D5B79A2C4E687

_PLAIN = str.maketrans(dict.fromkeys('"`‘’‚“”„«»ʼ´', "'") | dict.fromkeys("‐‑‒–—−", "-"))
_NAMES = "q|question|task|problem|query|prompt|user|options|choices|answer"
_HEADING = re.compile(rf"^[ *#]{{0,4}}(?:{_NAMES}) ?\d* ?:|</?(?:{_NAMES})\w*>", re.M)
_INNER_APOSTROPHE = re.compile(r"(?<=[^\W\d])'(?=[^\W\d])")
_SENTENCE_END = re.compile(r"[?。]|[.:;](?![^\s'*.])|(?<![\d)])!(?!=)|!\s*$|',")
_TOKEN = re.compile(r"\.?\d+(?:[.,:]\d+)*|[^\W\d]+|\S")
_OPENERS = re.compile(
    "who|whose|what|whats|when|where|which|why|how|please|find|list|show|give|name|write|solve"
)
_NOT_STATE = {"id", "task_id", "uid", "uuid", "idx", "index", "question", "query", "prompt"}


class Question(NamedTuple):
    id: str
    text: str
    context: str = ""  # its database or starting state, where that is known
    stands_alone: bool = True  # A later turn, such as "Go on", may quote a question but is not one.

    @classmethod
    def of(cls, problem: Problem) -> Self:
        if problem.kind == "decision" and problem.setup:
            return cls(problem.id, json.loads(problem.setup.columns)["of"])
        context = database_name(problem.setup) if problem.kind == "sql" else ""
        if problem.kind == "state" and problem.setup:
            row = json.loads(problem.setup.columns).items()
            state = {
                k: v for k, v in row if plain_name(k) not in _NOT_STATE and v != problem.question
            }
            context = json.dumps(state, sort_keys=True)
        return cls(problem.id, problem.question, context)

    @property
    def identity(self) -> tuple[str, int]:
        """Returns a key that is equal for two copies of one question."""
        stem, context = _stem_and_context(self)
        return " ".join(chain(*chain(*_lines(stem)))).replace(" ,", ""), context


def conversation_marks(conversation: Conversation) -> list[str]:
    """A digest of the conversation up to each of the user's messages, with its system prompt, which
    may hold the task. The last digest stands for the whole conversation."""
    found = [hashlib.sha256(without_times(conversation.system).encode()).hexdigest()]
    for said in (each["content"] for each in conversation.messages if each["role"] == "user"):
        words = Question("", said).identity[0]
        found.append(hashlib.sha256(f"{found[-1]}{words}".encode()).hexdigest()[:32])
    return found[1:]


def turns_of(id_: str, question: str, blocks: Iterable[Block]) -> list[Question]:
    """Returns everything that the user says in a logged run."""
    later = (Question(id_, b.text, stands_alone=False) for b in blocks if b.tag == USER)
    return [Question(id_, question), *later]


def marks(questions: Iterable[Question]) -> pl.DataFrame:
    stream, parts = iter(questions), [_SCHEMA.to_frame()]
    while some := list(islice(stream, 1024)):
        rows = [row for question in some for row in _marks(question)]
        parts.append(pl.DataFrame(rows, schema=_SCHEMA, orient="row"))
    return pl.concat(parts)


def overlaps(ours: pl.DataFrame, theirs: pl.DataFrame) -> dict[str, str]:
    """Maps the id of each of our questions that overlaps one of theirs to that one's id."""
    found: list[tuple[str, str]] = []
    for own, other in ((ours.filter("whole"), theirs), (ours, theirs.filter("whole"))):
        other = other.join(own, on="key", how="semi", maintain_order="left")
        for left, right, on in (
            (own, other, ["key", "context"]),
            (own.filter(context=0), other, ["key"]),
            (own, other.filter(context=0), ["key"]),
        ):
            first = right.unique(on, keep="first")
            found += left.join(first, on=on, maintain_order="left")["id", "id_right"].rows()
    return dict(reversed(found))


def _marks(question: Question) -> Iterator[tuple[str, int, int, bool]]:
    stem, context = _stem_and_context(question)
    tokens, spans = _parts(_lines(stem))
    codes = (crc32(token.encode(errors="replace")) + 1 for token in tokens)
    prefixes = list(accumulate(codes, lambda a, b: (a * _BASE + b) % _PRIME, initial=0))
    powers = list(accumulate(tokens, lambda a, _: a * _BASE % _PRIME, initial=1))
    yield question.id, prefixes[-1], context, question.stands_alone
    for start, end in spans:
        if _SHORTEST_PART <= end - start < len(tokens):
            key = (prefixes[end] - prefixes[start] * powers[end - start]) % _PRIME
            yield question.id, key, context, False


def _stem_and_context(question: Question) -> tuple[str, int]:
    """Returns the text without options, and a hash of options and context (0 matches any)."""
    text, context = question.text, [question.context] * bool(question.context)
    if options := options_in(text):
        labels = (at for at in LABEL.finditer(text) if at[2] == "A")
        start = max(at.start() for at in labels if text[at.end() :].lstrip().startswith(options[0]))
        text = f"{text[:start]}\n{text[text.rfind(options[-1]) + len(options[-1]) :]}"
        context += sorted(" ".join(chain(*chain(*_lines(option)))) for option in options)
    digest = hashlib.blake2b(repr(context).encode(), digest_size=8).digest()
    return text, int.from_bytes(digest) if context else 0


def _lines(text: str) -> list[list[list[str]]]:
    """Splits the text into lines, each line into sentences, and each sentence into tokens."""
    text = unicodedata.normalize("NFKC", text.translate(_PLAIN)).casefold()
    text = _HEADING.sub("\n", _INNER_APOSTROPHE.sub("", text))
    return [
        [_TOKEN.findall(sentence.strip(" '*#")) for sentence in _SENTENCE_END.split(line)]
        for line in text.splitlines()
    ]


def _parts(lines: Sequence[Sequence[Sequence[str]]]) -> tuple[list[str], list[tuple[int, int]]]:
    """Returns the tokens, and the spans that could be a question with other words around it: a
    sentence, a line, or several that begin near the start or end near the end."""
    tokens: list[str] = []
    sentence_ends, line_ends, after_a_greeting = {0}, {0}, set()
    for line in lines:
        for sentence in line:
            for before, token in pairwise(["", *sentence]):
                follows_a_pause = before in (",", "-", "'", ")", "]", "*") and token.isalpha()
                if len(tokens) < 16 and (follows_a_pause or _OPENERS.fullmatch(token)):
                    after_a_greeting.add(len(tokens))
                tokens += [token] * (token != ",")
            sentence_ends.add(len(tokens))
        line_ends.add(len(tokens))
    cuts, breaks = sorted(sentence_ends), sorted(line_ends)
    spans = chain(
        pairwise(cuts),
        pairwise(breaks),
        product({*cuts[:4], *after_a_greeting}, cuts[:10] + cuts[-4:]),
        product(cuts[-10:], cuts[-4:]),
        product(cuts[:2], breaks),
        product(breaks, cuts[-2:]),
    )
    return tokens, sorted(set(spans))
