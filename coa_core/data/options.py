"""Shuffles a choice task's options, since in some data sets every answer is A."""

import random
import re
from dataclasses import replace
from string import ascii_uppercase as LETTERS

from coa_core.types import Task, derive_seed

_POSITIONAL = re.compile(
    r"\b(all|none|both|neither|any|either|one|two)( of)?( the)? (above|below|preceding|foregoing)\b"
    r"|^(all|none|both|neither)( of)?( these| them| the (options|choices|answers))?"
    r"( (are|is) \w+)?\W*$",
    re.I,
)
_CONNECTIVES = re.compile(
    r"\b(both|neither|either|and|n?or|only|but|not|of|options?|choices?|answers?"
    r"|are|is|correct|true|false|above)\b",
    re.I,
)


def shuffle_options(task: Task, seed: int) -> Task:
    """Shuffles so that options like "all of the above" or "both A and B" keep their meaning."""
    if task.kind != "choice" or not task.options:
        return task
    order = list(range(len(task.options)))
    generator = random.Random(derive_seed(seed, task.id, task.question))
    for group in _exchangeable(task.options):
        for place, old in zip(group, generator.sample(group, len(group)), strict=True):
            order[place] = old
    options = tuple(task.options[old] for old in order)
    question = task.question
    for (start, end), text in reversed(list(zip(_spans(task), options, strict=True))):
        question = question[:start] + text + question[end:]
    answers = tuple(LETTERS[order.index(LETTERS.index(letter))] for letter in task.answers)
    return replace(task, question=question, options=options, answers=answers)


def _exchangeable(options: tuple[str, ...]) -> list[list[int]]:
    """Returns the groups of positions within which options may be swapped."""
    named = [_named_places(text, len(options)) for text in options]
    # An option that names itself shows that the letters are things in the question.
    if any(place in places for place, places in enumerate(named)):
        named = [set() for _ in options]
    pinned = set[int]().union(*named)
    groups: list[list[int]] = [[]]
    for place, text in enumerate(options):
        if _POSITIONAL.search(text):
            groups.append([])
        elif place not in pinned and not named[place]:
            groups[-1].append(place)
    return groups


def _named_places(text: str, count: int) -> set[int]:
    words = re.findall(r"\w+", _CONNECTIVES.sub(" ", text).upper())
    numbered = re.match(r"(both|neither|options?)\b", text, re.I)
    places = {letter: place for place, letter in enumerate(LETTERS[:count])}
    places |= {str(place + 1): place for place in range(count) if numbered}
    if len(words) > 1 and all(word in places for word in words):
        return {places[word] for word in words}
    cited = re.findall(r"\b(?i:options?|choices?|answers?|both) \(?([A-Z])\b", text)
    cited += re.findall(r"\b(?:and|or) \(?([A-Z])\b", text) if cited else []
    return {places[letter] for letter in cited if letter in places}


def _spans(task: Task) -> list[tuple[int, int]]:
    """Returns each option's span in the question, after the last label that it follows."""
    spans, end = [], len(task.question)
    for letter, text in reversed(list(zip(LETTERS, task.options, strict=False))):
        labelled = re.compile(rf"^[ \t]*\(?{letter}[.):]\s*?({re.escape(text)})(?=\s|\Z)", re.M)
        found = list(labelled.finditer(task.question, 0, end))
        if not found:
            raise ValueError(f"the question of task {task.id} does not show option {letter}")
        spans.append(found[-1].span(1))
        end = found[-1].start()
    return spans[::-1]
