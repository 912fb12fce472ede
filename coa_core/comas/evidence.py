"""Rewards that rest on evidence: episodes that reached an answer without seeing any other."""

import re
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from coa_core.comas.rewards import RewardedTurn, Topic
from coa_core.rollouts.agent import Rollout
from coa_core.rollouts.tags import ERROR, Block
from coa_core.training.ranks import distributed_map
from coa_core.types import Problem

Keys = Callable[
    [Problem, Sequence[str | None], Sequence[Sequence[Block]]], Awaitable[list[str | None]]
]
_UNSUPPORTED = 0.25  # the weight of an answer that its own tool results do not bear out


class _Vote(NamedTuple):
    agent: int
    role: str
    rollout: Rollout
    blind: bool  # whether it saw no other answer
    key: str | None = None
    weight: float = 1.0

    def paid(self, reward: float) -> RewardedTurn:
        own, blind = self.rollout, self.rollout if self.blind else None
        return RewardedTurn(self.agent, self.role, own.episode, reward, own.truncated, blind)


@dataclass(frozen=True)
class EvidenceRewards:
    keys: Keys
    min_majority: float

    async def checked(self, topics: Sequence[Topic], seed: int) -> list[list[RewardedTurn]]:
        """A solution gets the share of checks that reach its answer, and a critic 1 for reaching
        the outcome, which is the others' majority. An unsupported answer gets less."""
        turns: list[list[RewardedTurn]] = []
        for (problem, _), votes in zip(topics, await self._keyed(topics), strict=True):
            votes = [
                each._replace(weight=1 if is_supported(problem, each.rollout) else _UNSUPPORTED)
                for each in votes
            ]
            best = max((each.weight for each in votes), default=1)  # Some tasks need no tool.
            turns.append([])
            for vote in votes:
                others = [each for each in votes if each.blind and each is not vote]
                if vote.role == "solver":
                    turns[-1].append(vote.paid(_tally(others)[vote.key] * vote.weight / best))
                else:
                    turns[-1] += self._against_majority(vote, others, vote.weight / best)
        return turns

    async def voted(self, topics: Sequence[Topic], seed: int) -> list[list[RewardedTurn]]:
        """Gives a solution 1 for agreeing with the majority of the other agents' solutions."""
        return [
            [
                turn
                for vote in votes
                for turn in self._against_majority(
                    vote, [w for w in votes if w.agent != vote.agent]
                )
            ]
            for votes in await self._keyed(topics)
        ]

    def _against_majority(
        self, vote: _Vote, voters: Sequence[_Vote], pay: float = 1.0
    ) -> list[RewardedTurn]:
        """Pays for agreeing with the majority. If that is weak or tied, the turn is left out."""
        first, second, *_ = [*sorted((shares := _tally(voters)).values(), reverse=True), 0, 0]
        if vote.key is None:
            return [vote.paid(0.0)]
        strong = first >= self.min_majority and first > second
        return [vote.paid(pay * (shares[vote.key] == first))] if strong else []

    async def _keyed(self, topics: Sequence[Topic]) -> list[list[_Vote]]:
        async def keys_of(topic: Topic) -> list[str | None]:
            rollouts = [vote.rollout for vote in _votes(topic)]
            responses = [each.answer and str(Block("answer", each.answer)) for each in rollouts]
            return await self.keys(topic[0], responses, [each.blocks for each in rollouts])

        return [
            [vote._replace(key=key) for vote, key in zip(_votes(topic), keys, strict=True)]
            for topic, keys in zip(topics, await distributed_map(keys_of, topics), strict=True)
        ]


def is_supported(problem: Problem, rollout: Rollout) -> bool:
    """Returns whether the last call worked and, for a text or math answer, shows that answer."""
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


def _tally(voters: Sequence[_Vote]) -> dict[str | None, float]:
    """Returns each answer's share of the vote weight. An episode with no answer has no vote."""
    shares, total = defaultdict[str | None, float](float), sum(v.weight for v in voters if v.key)
    for voter in voters:
        if voter.key:
            shares[voter.key] += voter.weight / total
    return shares


def _votes(topic: Topic) -> list[_Vote]:
    """Returns all solutions and checks. A check sees no answer, so it serves every solution."""
    votes = [_Vote(r.solver, "solver", r.solution, r.blind) for r in topic[1]]
    checks = (review.check for r in topic[1] for review in r.reviews if review.check)
    return votes + [_Vote(check.agent, "evaluator", check.rollout, True) for check in checks]
