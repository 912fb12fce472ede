"""CoMAS's reward table, and who earns what under its ablations and baselines."""

import random
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Literal, NamedTuple

from coa_core.comas.discussion import Evaluation, Round, Scoring
from coa_core.comas.review import approves
from coa_core.rollouts.agent import Rollout
from coa_core.rollouts.episode import Episode
from coa_core.rollouts.prompting import majority, plain_key
from coa_core.types import Problem

RewardName = Literal[
    "checked", "peer", "no_evaluation", "no_scoring", "shuffled", "majority", "gold"
]
REVIEWERS: dict[RewardName, tuple[str, ...]] = {
    "checked": (),
    "peer": ("evaluator", "scorer"),
    "no_evaluation": ("scorer",),
    "no_scoring": ("evaluator",),
    "shuffled": ("evaluator", "scorer"),
    "majority": (),
    "gold": (),
}

APPROVAL = 0.5  # a reward above this approves of a solution
Topic = tuple[Problem, list[Round]]  # every round of one question's discussions


class PeerRewards(NamedTuple):
    solver: float
    evaluator: float
    scorer: float


def peer_rewards(score: int | None) -> PeerRewards:
    """CoMAS: solver and evaluator split one point. An unreadable score costs the scorer alone."""
    if score is None:
        return PeerRewards(0.0, 0.0, -1.0)
    return PeerRewards((score - 1) / 2, (3 - score) / 2, 0.0)


@dataclass(frozen=True)
class RewardedTurn:
    agent: int
    role: str
    episode: Episode
    reward: float
    truncated: bool = False
    solution: Rollout | None = None  # if the turn solved the question without seeing an answer


# Takes the topics and a seed, and returns each topic's rewarded turns.
Rewarder = Callable[[Sequence[Topic], int], Awaitable[list[list[RewardedTurn]]]]


def reviewed(round_: Round) -> Iterator[RewardedTurn]:
    """Yields a round's turns. The solution comes first, once, with its reviews' mean reward."""
    if any(review.scoring is None for review in round_.reviews):
        yield from _voted(round_)
        return
    scorings = [review.scoring for review in round_.reviews if review.scoring]
    rewards = [peer_rewards(scoring.score) for scoring in scorings]
    yield solved(round_, fmean(reward.solver for reward in rewards))
    for review, scoring, reward in zip(round_.reviews, scorings, rewards, strict=True):
        if evaluation := review.evaluation:
            yield _turn(evaluation, "evaluator", reward.evaluator)
        yield _turn(scoring, "scorer", reward.scorer)


def solved(round_: Round, reward: float) -> RewardedTurn:
    """A solution with no answer gets nothing, whatever its reviewers say."""
    solution = round_.solution
    earned = 0.0 if solution.answer is None else reward
    blind = solution if round_.blind else None
    return RewardedTurn(
        round_.solver, "solver", solution.episode, earned, solution.truncated, blind
    )


async def by_peers(topics: Sequence[Topic], seed: int) -> list[list[RewardedTurn]]:
    return [[turn for round_ in rounds for turn in reviewed(round_)] for _, rounds in topics]


async def by_chance(topics: Sequence[Topic], seed: int) -> list[list[RewardedTurn]]:
    """Shuffles the judge's rewards among the turns of each role, as a control."""
    turns = await by_peers(topics, seed)
    rewards: dict[str, list[float]] = {}
    for turn in (turn for topic in turns for turn in topic):
        rewards.setdefault(turn.role, []).append(turn.reward)
    rng = random.Random(seed)
    for each in rewards.values():
        rng.shuffle(each)
    return [[replace(turn, reward=rewards[turn.role].pop()) for turn in topic] for topic in turns]


async def by_majority(topics: Sequence[Topic], seed: int) -> list[list[RewardedTurn]]:
    """TTRL: 1 for agreeing with most of the step's answers to the question."""
    turns = []
    for _, rounds in topics:
        keys = [plain_key(round_.solution.answer) for round_ in rounds]
        agrees = [key is not None and key == keys[majority(keys)] for key in keys]
        turns.append([solved(r, float(yes)) for r, yes in zip(rounds, agrees, strict=True)])
    return turns


def _voted(round_: Round) -> Iterator[RewardedTurn]:
    """With no scorer, the solver gets its share of approvals and a voter its share of agreement."""
    evaluations = [review.evaluation for review in round_.reviews if review.evaluation]
    votes = [approves(evaluation.critique) for evaluation in evaluations]
    yield solved(round_, fmean(votes))
    for evaluation, vote in zip(evaluations, votes, strict=True):
        yield _turn(evaluation, "evaluator", votes.count(vote) / len(votes))


def _turn(work: Evaluation | Scoring, role: str, reward: float) -> RewardedTurn:
    return RewardedTurn(work.agent, role, work.episode, reward, work.truncated)
