"""Rewards that rest on evidence: episodes that reached an answer without seeing any other."""

import re
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from coa_core.comas.rewards import Topic, Turn
from coa_core.rollouts.agent import Rollout
from coa_core.rollouts.tags import ERROR, Block
from coa_core.training.ranks import distributed_map
from coa_core.types import Problem

Keys = Callable[
    [Problem, Sequence[str | None], Sequence[Sequence[Block]]], Awaitable[list[str | None]]
]
UNSUPPORTED = 0.25  # the weight of an answer that its own tool results do not bear out


class _Work(NamedTuple):
    agent: int
    role: str
    rollout: Rollout
    blind: bool  # whether it saw no other answer
    key: str | None = None
    weight: float = 1.0

    def paid(self, reward: float) -> Turn:
        own, blind = self.rollout, self.rollout if self.blind else None
        return Turn(self.agent, self.role, own.episode, reward, own.truncated, blind)


def is_supported(problem: Problem, rollout: Rollout) -> bool:
    """The last tool call worked, and shows the answer if that had to be found or computed."""
    results = [text for tag, text in rollout.blocks if tag == "observation"]
    if not results or re.search(ERROR, results[-1]):
        return False
    answer, question = _words(rollout.answer or ""), _words(problem.question)
    if problem.kind == "text" and answer in f"{question}yes no ":
        return answer in " yes no " or " or " in question  # Otherwise it only echoes the question.
    return problem.kind not in ("text", "math") or answer in _words(results[-1])


def _words(text: str) -> str:
    words = re.findall(r"\w+", re.sub(r"(?<=\d)\.0+\b", "", text).casefold())
    return f" {' '.join(words)} "


def _tally(voters: Sequence[_Work]) -> dict[str | None, float]:
    """Each answer's share of the voters' weight. An episode without an answer has no vote."""
    shares, total = defaultdict[str | None, float](float), sum(v.weight for v in voters if v.key)
    for voter in voters:
        if voter.key:
            shares[voter.key] += voter.weight / total
    return shares


@dataclass(frozen=True)
class ByEvidence:
    keys: Keys
    min_majority: float

    async def checked(self, topics: Sequence[Topic], seed: int) -> list[list[Turn]]:
        """A solution gets the share of checks that reach its answer, and a critic 1 for reaching
        the outcome, which is the others' majority. An unsupported answer gets less."""
        turns: list[list[Turn]] = []
        for (problem, _), works in zip(topics, await self._keyed(topics), strict=True):
            works = [
                each._replace(weight=1 if is_supported(problem, each.rollout) else UNSUPPORTED)
                for each in works
            ]
            best = max((each.weight for each in works), default=1)  # Some tasks need no tool.
            turns.append([])
            for work in works:
                others = [each for each in works if each.blind and each is not work]
                if work.role == "solver":
                    turns[-1].append(work.paid(_tally(others)[work.key] * work.weight / best))
                else:
                    turns[-1] += self._against_majority(work, others, work.weight / best)
        return turns

    async def voted(self, topics: Sequence[Topic], seed: int) -> list[list[Turn]]:
        """1 for agreeing with the majority of the other agents' solutions."""
        return [
            [
                turn
                for work in works
                for turn in self._against_majority(
                    work, [w for w in works if w.agent != work.agent]
                )
            ]
            for works in await self._keyed(topics)
        ]

    def _against_majority(
        self, work: _Work, voters: Sequence[_Work], pay: float = 1.0
    ) -> list[Turn]:
        """A weak or tied majority says nothing, so the turn is left out."""
        first, second, *_ = [*sorted((shares := _tally(voters)).values(), reverse=True), 0, 0]
        if work.key is None:
            return [work.paid(0.0)]
        strong = first >= self.min_majority and first > second
        return [work.paid(pay * (shares[work.key] == first))] if strong else []

    async def _keyed(self, topics: Sequence[Topic]) -> list[list[_Work]]:
        async def keys_of(topic: Topic) -> list[str | None]:
            rollouts = [work.rollout for work in _works(topic)]
            responses = [each.answer and str(Block("answer", each.answer)) for each in rollouts]
            return await self.keys(topic[0], responses, [each.blocks for each in rollouts])

        return [
            [work._replace(key=key) for work, key in zip(_works(topic), keys, strict=True)]
            for topic, keys in zip(topics, await distributed_map(keys_of, topics), strict=True)
        ]


def _works(topic: Topic) -> list[_Work]:
    """A check sees no answer, so it serves every solution of its question."""
    works = [_Work(r.solver, "solver", r.solution, r.blind) for r in topic[1]]
    checks = (review.check for r in topic[1] for review in r.reviews if review.check)
    return works + [_Work(check.agent, "evaluator", check.rollout, True) for check in checks]
