"""A task from documents: a question on one passage, or on two that share a name.

For two, a question about the name is written first. The name is then replaced by a description
from the other passage, so both must be read.
"""

import heapq
import random
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle, groupby

from coa_core.rollouts.prompting import Prompt
from coa_core.synthesis.drafts import Draft, Job, Verdict, Writer, contains, field, made_id
from coa_core.types import Passage, Task, derive_seed

_MILL = (
    "Title: Orly Mill\nOrly Mill is a watermill on the river Aune. It was built in 1784 by Jeanne "
    "Morel, and ground flour until 1931."
)
_INSTRUCTION = (
    "You write one quiz question about a fact in a text. First copy a short, clear statement from "
    "the text. Then choose as the answer one name, number, date or term in it. Then write a "
    "question that only this answers. Someone who has never seen the text must understand it, so "
    "name what it is about, and never mention the text."
)
_ON_THE_MILL = (
    "Fact: Orly Mill is a watermill on the river Aune.\nAnswer: Aune\n"
    "Question: On which river does Orly Mill stand?"
)
_ASKING = Prompt(
    _INSTRUCTION,
    (
        (_MILL, _ON_THE_MILL),
        (
            "Title: Backups\nRetention: Copies are made each night. They are kept for 30 days.",
            "Fact: They are kept for 30 days.\nAnswer: 30 days\n"
            "Question: How long are nightly backups kept?",
        ),
    ),
    "Title: {}\n{}",
)
_BY_NAME = "Title: {0}\n{1}\n\nThe question must name {2}, so the answer is something else."
_ASKING_BY_NAME = Prompt(
    _INSTRUCTION,
    (
        (_BY_NAME.format(*_MILL.removeprefix("Title: ").split("\n"), "Orly Mill"), _ON_THE_MILL),
        (
            _BY_NAME.format(
                "Jeanne Morel",
                "Jeanne Marie Morel (1741–1802) was a miller and the daughter of Luc Morel.",
                "Jeanne Morel",
            ),
            "Fact: She was the daughter of Luc Morel.\nAnswer: Luc Morel\n"
            "Question: Who was the father of Jeanne Morel?",
        ),
    ),
    _BY_NAME,
)
_ASKING_FOR_TERM = Prompt(
    "You get a sentence of a manual, and a term in it. Write the question with which a user would "
    "look for that term. Say precisely what the term does, in the sentence's own words, so that no "
    "other term fits. Do not use the term itself. Reply with the question alone.",
    (
        (
            "Page: Backups\nSentence: Nightly copies are kept for 30 days, unless `keep_days` is "
            "set.\nTerm: keep_days",
            "Which setting changes how long nightly backup copies are kept?",
        ),
        (
            "Page: Cleaning up\nSentence: `--dry-run` | lists old files, and deletes none\n"
            "Term: --dry-run",
            "Which option for cleaning up lists old files without deleting any?",
        ),
        (
            "Page: Logs\nSentence: Failed jobs are written to `errors.log` once an hour.\n"
            "Term: errors.log",
            "To which file are failed jobs written once an hour?",
        ),
    ),
    "Page: {}\nSentence: {}\nTerm: {}",
)
_DESCRIBING = Prompt(
    "You describe a name by what it is to the subject of a text. Reply with a short phrase that "
    'begins with "the" and names the subject, but does not have the name itself.',
    (
        (f"{_MILL}\n\nDescribe: Jeanne Morel", "the builder of Orly Mill"),
        (f"{_MILL}\n\nDescribe: Aune", "the river on which Orly Mill stands"),
    ),
    "Title: {}\n{}\n\nDescribe: {}",
)
_POINTS_BACK = re.compile(
    r"\b(?:(?:the|this) (?:text|passage|document|article|page|section|example)"
    r"|context|mentioned|above|this|these)\b",
    re.I,
)
_SHORTEST_PASSAGE, _ANSWER_WORDS, _NAME_WORDS, _NAME_CHARS = 100, 6, 8, 6


def document_jobs(read: Callable[[], Iterable[Passage]], most: int, seed: int) -> Iterator[Job]:
    """Yields jobs on up to `most` passages, one of each document in turn, and then starts again.

    The corpus is read twice, and only those passages and the ones that they name are held.
    """
    chosen = [passage for *_, passage in heapq.nsmallest(most, _ranked(read(), seed))]
    wanted = {name for passage in chosen for name in _names_in(passage.text)}
    leads: dict[str, Passage] = {}
    for passage in read():
        if (name := _name_of(passage)) in wanted:
            leads.setdefault(name, passage)
    rng = random.Random(seed)
    for passage in cycle(chosen):
        names = (n for n in _names_in(passage.text) if n in leads and n not in passage.title)
        if name := max(names, key=len, default=""):
            yield partial(_on_two, passage, leads[name])
        elif terms := list(_terms_in(passage.text)):
            yield partial(_on_term, passage, *rng.choice(terms))
        else:
            yield partial(_on_one, passage)


def _ranked(passages: Iterable[Passage], seed: int) -> Iterator[tuple[int, int, int, Passage]]:
    """Ranks a document's passages in a seeded order. Untitled ones are each their own document."""
    long = (each for each in enumerate(passages) if len(each[1].text) >= _SHORTEST_PASSAGE)
    for _, document in groupby(long, lambda each: each[1].title or each[0]):
        drawn = sorted((derive_seed(seed, passage.text), at, passage) for at, passage in document)
        yield from ((turn, *each) for turn, each in enumerate(drawn))


def _name_of(passage: Passage) -> str:
    return passage.title.partition(" (")[0]


def _names_in(text: str) -> Iterator[str]:
    """Yields each run of two or more words that begins with a capital."""
    words = list(re.finditer(r"\w[\w'’-]*", text))
    for at, first in enumerate(words):
        for last in words[at + 1 : at + _NAME_WORDS] if first[0][0].isupper() else ():
            if last.end() - first.start() >= _NAME_CHARS:
                yield text[first.start() : last.end()]


def _terms_in(text: str) -> Iterator[tuple[str, str]]:
    """Yields each sentence or table row with a short term in backticks, and that term.

    Left to choose an answer in a manual, a small model picks vague phrases.
    """
    for sentence in re.split(r"(?<=[.!?]) (?=[A-Z`])|\| \|", re.sub(r"```.*?```", ". ", text)):
        terms, words = re.findall(r"`([^`]+)`", sentence), re.sub(r"`[^`]*`", "", sentence).split()
        if 0 < len(terms) <= 2 and len(terms[0].split()) <= 2 and 7 <= len(words) <= 45:
            yield sentence.strip("| "), terms[0]


async def _on_term(passage: Passage, sentence: str, term: str, writer: Writer) -> Draft:
    question = await writer.ask(_ASKING_FOR_TERM, passage.title, sentence, term)
    return _draft(question.removeprefix("Question:").strip(), term, [passage])


async def _on_one(passage: Passage, writer: Writer) -> Draft:
    reply = await writer.ask(_ASKING, passage.title, passage.text)
    return _draft(field(reply, "Question"), field(reply, "Answer"), [passage])


async def _on_two(first: Passage, second: Passage, writer: Writer) -> Draft:
    name, passages = _name_of(second), [first, second]
    reply = await writer.ask(_ASKING_BY_NAME, second.title, second.text, name)
    draft = _draft(question := field(reply, "Question"), answer := field(reply, "Answer"), passages)
    if draft.verdict != "kept":
        return draft
    phrase = await writer.ask(_DESCRIBING, first.title, first.text, name, styled=False)
    phrase = re.sub(r"\AThe ", "the ", phrase.strip('."'))
    if name not in question or name in phrase or not contains(phrase, _name_of(first)):
        return replace(draft, verdict="does not stand alone")
    question = re.sub(rf"(?:[Tt]he )?{re.escape(name)}", lambda _: phrase, question, count=1)
    return _draft(question[0].upper() + question[1:], answer, passages)


def _draft(question: str, answer: str, passages: Sequence[Passage]) -> Draft:
    answer, difficulty = answer.rstrip(".").strip('`"'), "hard" if passages[1:] else "easy"
    group = passages[0].title or passages[0].text[:40]
    task = Task(
        made_id(question), question, (answer,), "text", "documents", difficulty, group=group
    )
    evidence = "\n".join(f"{passage.title}: {passage.text}" for passage in passages)
    return Draft(task, _verdict(question, answer, passages[-1]), evidence)


def _verdict(question: str, answer: str, passage: Passage) -> Verdict:
    if not question or "\n" in question or not 0 < len(answer.split()) <= _ANSWER_WORDS:
        return "unreadable"
    if not contains(passage.text, answer):
        return "answer not in the text"
    if _POINTS_BACK.search(question):
        return "does not stand alone"
    return "gives its answer away" if contains(question, answer) else "kept"
