"""Invented people, towns, firms and books, a page each, and questions that hop between pages."""

import random
from itertools import product
from typing import NamedTuple

from coa_core.types import Passage, Task


class Relation(NamedTuple):
    target: str
    facts: tuple[str, ...]
    phrases: tuple[str, ...]
    questions: tuple[str, ...]
    reworded: str


_RELATIONS = {
    "person": [
        Relation(
            "town",
            ("was born in {}", "is a native of {}"),
            ("the birthplace of {}", "the home town of {}"),
            ("Where was {} born?", "In which town was {} born?"),
            "Name the town that {} comes from.",
        ),
        Relation(
            "firm",
            ("works for {}", "is employed by {}"),
            ("the employer of {}", "the company that employs {}"),
            ("Which company does {} work for?", "Which company employs {}?"),
            "Name the firm at which {} has a job.",
        ),
    ],
    "town": [
        Relation(
            "person",
            ("is run by mayor {}", "elected {} as mayor"),
            ("the mayor of {}",),
            ("Who is the mayor of {}?", "Who serves as mayor of {}?"),
            "Name the person who governs {}.",
        ),
        Relation(
            "river",
            ("lies on the river {}", "stands by the river {}"),
            (),
            ("Which river flows through {}?", "On which river does {} lie?"),
            "Name the river that passes {}.",
        ),
    ],
    "firm": [
        Relation(
            "person",
            ("was founded by {}", "was started by {}"),
            ("the founder of {}", "the person who founded {}"),
            ("Who founded {}?", "Who is the founder of {}?"),
            "Name the person who set up {}.",
        ),
        Relation(
            "town",
            ("is based in {}", "has its head office in {}"),
            ("the town where {} is based",),
            ("Where is {} based?", "In which town is {} based?"),
            "Name the town that houses the head office of {}.",
        ),
    ],
    "book": [
        Relation(
            "person",
            ("was written by {}", "is a novel by {}"),
            ("the author of {}", "the writer of {}"),
            ("Who wrote {}?", "Who is the author of {}?"),
            "Name the person who penned {}.",
        ),
        Relation(
            "firm",
            ("was published by {}", "was first printed by {}"),
            ("the publisher of {}",),
            ("Which company published {}?", "Who is the publisher of {}?"),
            "Name the firm that brought out {}.",
        ),
    ],
}

# Few parts and many combinations, so every name has look-alikes.
_STEMS = "Ash Bel Cor Dal Eld Fen Gar Hal Kel Lor Mar Nor Pel Ros Sel Tor Val Wen Yar Bram Cal Dun"
_STEMS += " Fal Glen Har Kir Lan Mor Pen Ran Sil Tam Ver Wil Car Den"
_NAME_PARTS = {
    "person": (
        "Ada Bruno Clara David Elena Felix Greta Hugo Iris Jonas Karin Leo Mira Nina Oscar Paula",
        "{1} {0}{2}",
        "man sen ley ard ini ett",
    ),
    "town": (
        "ford wick ton by dale mouth field bury stead moor",
        "{2}{0}{1}",
        "_ East_ West_ New_",
    ),
    "firm": ("ex on is ia um", "{0}{1} {2}", "Mills Works Press Labs Foods Motors Steel"),
    "book": ("a or eth ia en", "The {2} of {0}{1}", "Song Fall Gates Winter Ghost Crown"),
    "river": ("ay el ow", "{0}{1}", "_"),
}
_COUNTS = {"person": 1500, "town": 700, "firm": 800, "book": 800, "river": 80}


class Encyclopaedia:
    def __init__(self, rng: random.Random) -> None:
        self._names = {kind: _names(rng, kind) for kind in _COUNTS}
        self._links: dict[tuple[str, Relation], str] = {}
        self.pages: list[Passage] = []
        for kind, relations in _RELATIONS.items():
            for name in self._names[kind]:
                facts = []
                for relation in rng.sample(relations, len(relations)):
                    target = self._links[name, relation] = rng.choice(self._names[relation.target])
                    facts.append(rng.choice(relation.facts).format(target))
                self.pages.append(Passage(name, f"{name} {' and '.join(facts)}."))

    def question(self, rng: random.Random, hops: int, reworded: bool = False) -> Task:
        kind = rng.choice(list(_RELATIONS))
        start = phrase = entity = rng.choice(self._names[kind])
        for _ in range(hops - 1):
            relation = rng.choice([r for r in _RELATIONS[kind] if r.phrases])
            phrase = rng.choice(relation.phrases).format(phrase)
            entity, kind = self._links[entity, relation], relation.target
        relation = rng.choice(_RELATIONS[kind])
        answer = self._links[entity, relation]
        aliases = (f"river {answer}", f"{answer} river") if relation.target == "river" else ()
        question = (relation.reworded if reworded else rng.choice(relation.questions)).format(
            phrase
        )
        return Task(start, question, (answer, *aliases), "text", "lookup")


def _names(rng: random.Random, kind: str) -> list[str]:
    first, pattern, second = _NAME_PARTS[kind]
    parts = product(_STEMS.split(), first.split(), second.split())
    names = sorted({pattern.format(*part).replace("_", " ").strip() for part in parts})
    return rng.sample(names, _COUNTS[kind])
