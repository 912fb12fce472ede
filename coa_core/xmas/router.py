"""Tells a question's domain from its words, for a saved system that is not told the domain."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from coa_core.system.settings import Settings
from coa_core.types import Kind, Problem

_MOST_WORDS, _FEWEST_USES = 1500, 3
_RIDGE = 1.0


class Router(Settings):
    """A ridge regression from a question's words to a score for each domain."""

    kinds: dict[str, Kind] = Field(min_length=1)  # each domain's commonest kind of task
    bias: list[float]
    words: dict[str, list[float]] = {}

    @model_validator(mode="after")
    def _scores_each_domain(self) -> Self:
        if any(len(each) != len(self.kinds) for each in (self.bias, *self.words.values())):
            raise ValueError("bias and each word need a weight for each domain")
        return self

    @classmethod
    def fit(cls, problems: Sequence[Problem]) -> Self:
        pairs = Counter((problem.domain, problem.kind) for problem in problems)
        kinds = dict(sorted(dict(pair for pair, _ in reversed(pairs.most_common())).items()))
        bags = [_words(problem.question) for problem in problems]
        uses = Counter(word for bag in bags for word in bag if len(kinds) > 1)
        common = [word for word, count in uses.most_common(_MOST_WORDS) if count >= _FEWEST_USES]
        places = {word: at for at, word in enumerate(common)}
        features = np.zeros((len(bags), len(places)))
        for row, bag in zip(features, bags, strict=True):
            row[[places[word] for word in bag if word in places]] = max(len(bag), 1) ** -0.5
        targets = np.array([[p.domain == domain for domain in kinds] for p in problems], float)
        centre, mean = features.mean(0), targets.mean(0)
        centred = features - centre
        gram = centred.T @ centred + _RIDGE * np.eye(len(places))
        weights = np.linalg.solve(gram, centred.T @ (targets - mean))
        words = dict(zip(places, weights.round(4).tolist(), strict=True))
        return cls(kinds=kinds, bias=(mean - centre @ weights).round(4).tolist(), words=words)

    def domain_of(self, question: str) -> str:
        bag, scores = _words(question), np.array(self.bias)
        for word in bag:
            scores = scores + np.array(self.words.get(word, 0)) * len(bag) ** -0.5
        return list(self.kinds)[scores.argmax()]


def _words(question: str) -> list[str]:
    return sorted(
        set(re.findall(r"[^\W\d]{1,30}|[^\w\s]|0", re.sub(r"\d+", "0", question.casefold())))
    )
