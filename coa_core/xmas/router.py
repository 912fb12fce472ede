"""A router learnt from graded answers: a ridge regression from a question's words to each
member's chance of being right."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

_MOST_WORDS, _FEWEST_USES = 1500, 3
_RIDGE = 3.0  # Single questions are noisy, so only what many of them share may count.


def _words(question: str) -> list[str]:
    return sorted(
        set(re.findall(r"[^\W\d]{1,30}|[^\w\s]|0", re.sub(r"\d+", "0", question.casefold())))
    )


def learn_routes(
    questions: Sequence[str], right: np.ndarray, handicaps: Sequence[float]
) -> dict[str, Any]:
    """`right` is [questions, members]. A handicap is the accuracy that a member's cost is worth."""
    bags = list(map(_words, questions))
    uses = Counter(word for bag in bags for word in bag).most_common(_MOST_WORDS)
    places = {word: at for at, (word, count) in enumerate(uses) if count >= _FEWEST_USES}
    features = np.zeros((len(bags), len(places)))
    for row, bag in zip(features, bags, strict=True):
        row[[places[word] for word in bag if word in places]] = max(len(bag), 1) ** -0.5
    centre, mean = features.mean(0), right.mean(0)
    centred = features - centre
    gram = centred.T @ centred + _RIDGE * np.eye(len(places))
    weights = np.linalg.solve(gram, centred.T @ (right - mean))
    return {
        "bias": (mean - centre @ weights - np.array(handicaps)).round(4).tolist(),
        "words": dict(zip(places, weights.round(4).tolist(), strict=True)),
    }


def route(question: str, weights: Mapping[str, Any]) -> int:
    bag, scores = _words(question), np.array(weights["bias"])
    for word in bag:
        scores = scores + np.array(weights["words"].get(word, 0)) * len(bag) ** -0.5
    return int(scores.argmax())
