"""Systems that select an answer, where the paper's teams discuss one."""

import re
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

import numpy as np

from coa_core.xmas.team import Team

_MOST_WORDS, _FEWEST_USES = 1500, 3
_RIDGE = 3.0  # Single questions are noisy, so only what many of them share may count.


async def router(team: Team, members: Sequence[str], weights: dict[str, Any]) -> str:
    """Asks the member that did best on dev questions with words like this one's."""
    return await team.ask(members[route(team.question, weights)])


async def cascade(team: Team, cheap: Sequence[str], dear: str) -> str:
    """Asks the dearer member only if the cheap samples disagree."""
    answer, share = await team.poll(await team.together(map(team.ask, cheap)))
    return answer if share == 1 else await team.ask(dear) or answer


async def most_consistent(team: Team, members: Sequence[str], samples: int = 3) -> str:
    """Returns the answer of the member that agrees most with itself. Ties go to the earlier member,
    so the later ones are not asked once one is unanimous."""
    best, most = "", 0.0
    for member in members:
        answer, share = await team.poll(await team.together(map(team.ask, [member] * samples)))
        best, most = (answer, share) if share > most else (best, most)
        if most == 1:
            break
    return best


async def early_vote(team: Team, member: str, most: int = 5) -> str:
    """Samples at least twice, and stops as soon as one answer has two thirds of the votes."""
    answers = await team.together(map(team.ask, [member] * 2))
    while (leader := await team.poll(answers))[1] < 2 / 3 and len(answers) < most:
        answers.append(await team.ask(member))
    return leader[0]


SELECTORS: dict[str, Callable[..., Awaitable[str]]] = {
    "router": router,
    "cascade": cascade,
    "most_consistent": most_consistent,
    "early_vote": early_vote,
}


def learn_routes(
    questions: Sequence[str], right: np.ndarray, handicaps: Sequence[float]
) -> dict[str, Any]:
    """Fits a ridge regression from a question's words to `right` [questions, members]. A member's
    handicap is the accuracy that its cost is worth."""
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


def _words(question: str) -> list[str]:
    return sorted(
        set(re.findall(r"[^\W\d]{1,30}|[^\w\s]|0", re.sub(r"\d+", "0", question.casefold())))
    )
