"""Our reward: a solution is paid for reaching the outcome of agents on other base models.

An easy wrong answer agrees with itself, and so with every copy of its model, but seldom with
another model.
"""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from coa_core.comas.rewards import RewardedTurn, Topic, solved
from coa_core.rollouts.attempt import tagged
from coa_core.rollouts.evidence import is_refuted
from coa_core.rollouts.tags import Block
from coa_core.training.ranks import distributed_map
from coa_core.types import Problem

Keys = Callable[
    [Problem, Sequence[str | None], Sequence[Sequence[Block]]], Awaitable[list[str | None]]
]


@dataclass(frozen=True)
class AgreementReward:
    keys: Keys
    bases: Sequence[str]  # each agent's base model
    min_majority: float

    async def __call__(self, topics: Sequence[Topic], seed: int) -> list[list[RewardedTurn]]:
        """Pays 1 or 0. A solution is left out if those who check it have no outcome."""
        keys = await distributed_map(self._keys, topics)
        return [self._paid(topic, own) for topic, own in zip(topics, keys, strict=True)]

    async def _keys(self, topic: Topic) -> list[str | None]:
        problem, solutions = topic[0], [round_.solution for round_ in topic[1]]
        answers = [tagged(each.answer) for each in solutions]
        return await self.keys(problem, answers, [each.blocks for each in solutions])

    def _paid(self, topic: Topic, keys: Sequence[str | None]) -> list[RewardedTurn]:
        problem, rounds = topic
        voters = [
            (round_, key)
            for round_, key in zip(rounds, keys, strict=True)
            if key and round_.blind
            if not is_refuted(problem, round_.solution.answer, round_.solution.blocks)
        ]
        turns, all_alike = [], len(set(self.bases)) == 1
        for round_, key in zip(rounds, keys, strict=True):
            base = self.bases[round_.solver]
            votes = [
                vote
                for other, vote in voters
                if (other is not round_ if all_alike else self.bases[other.solver] != base)
            ]
            if outcome := outcome_of(votes, self.min_majority):
                turns.append(solved(round_, float(key == outcome)))
        return turns


def outcome_of(votes: Sequence[str], min_majority: float) -> str | None:
    """Returns the commonest vote, unless it is tied or has less than that share."""
    (leader, first), (_, second), *_ = [*Counter(votes).most_common(2), (None, 0), (None, 0)]
    return leader if first > second and first >= min_majority * len(votes) else None
