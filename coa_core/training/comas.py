"""CoMAS: every agent learns from its own turns in shared discussions, by REINFORCE++."""

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import fmean

import numpy as np

from coa_core.errors import Outage
from coa_core.losses.advantages import reinforce_advantages
from coa_core.losses.objectives import ClippedLoss
from coa_core.losses.rewards import PeerRewards, peer_rewards
from coa_core.programs.discussion import Discussion, Round
from coa_core.rollouts.episode import Episode
from coa_core.rollouts.outages import OutageWatch
from coa_core.training.learner.packing import Row
from coa_core.training.order import endless
from coa_core.training.ranks import shared_out
from coa_core.training.settings import CoevolutionSettings
from coa_core.training.trainee import Experience, Trainee
from coa_core.types import Problem, derive_seed


@dataclass(frozen=True)
class Turn:
    agent: int
    role: str
    episode: Episode
    reward: float


def rewarded_turns(round_: Round) -> Iterator[Turn]:
    """The solution counts once, with the mean of what its reviews give it."""
    rewards = [peer_rewards(review.score) for review in round_.reviews]
    yield Turn(round_.solver, "solver", round_.solution.episode, fmean(r.solver for r in rewards))
    for review, reward in zip(round_.reviews, rewards, strict=True):
        yield Turn(review.evaluator, "evaluator", review.evaluation, reward.evaluator)
        yield Turn(review.scorer, "scorer", review.scoring, reward.scorer)


@dataclass(frozen=True)
class Coevolution:
    trainees: Sequence[Trainee]
    discussion: Discussion
    outages: OutageWatch
    settings: CoevolutionSettings

    async def train(
        self, problems: Sequence[Problem], seed: int, done: Sequence[Mapping[str, float]] = ()
    ) -> AsyncIterator[dict[str, float]]:
        """`done` is what an interrupted run had yielded."""
        each_step = self.settings.questions_per_step
        queue = islice(endless(problems, derive_seed(seed, "comas")), len(done) * each_step, None)
        self.outages.resume(done)
        for _ in range(len(done), self.settings.steps):
            topics = [
                (problem.question, derive_seed(visit, number))
                for problem, visit in islice(queue, each_step)
                for number in range(self.settings.discussions)
            ]
            held: list[list[Round]] = self.outages.survivors(
                await shared_out(self._discuss, topics)
            )
            rounds = [round_ for rounds in held for round_ in rounds]
            turns = [turn for round_ in rounds for turn in rewarded_turns(round_)]
            metrics = _summary(rounds, turns) | self.outages.counts
            for agent, trainee in enumerate(self.trainees):
                own = [turn for turn in turns if turn.agent == agent and turn.episode.written]
                logged = await (self._improve(trainee, own) if own else trainee.stay())
                metrics |= {f"agent{agent}/{name}": value for name, value in logged.items()}
            yield metrics

    async def _discuss(self, topic: tuple[str, int]) -> list[Round] | Outage:
        try:
            return await self.discussion.run(*topic)
        except Outage as outage:
            return Outage(str(outage))  # a plain one, which can be sent to other processes

    async def _improve(self, trainee: Trainee, turns: Sequence[Turn]) -> dict[str, float]:
        settings, episodes = self.settings, [turn.episode for turn in turns]
        anchors = [episode.logprobs for episode in episodes]  # with β = 0 there is no reference
        if trainee.reference:
            await trainee.policy.backend.sleep()
            rows = [Row(episode.tokens, episode.written) for episode in episodes]
            anchors = trainee.reference.logprobs(rows, settings.temperature)
        log_ratios = [np.subtract(e.logprobs, a) for e, a in zip(episodes, anchors, strict=True)]
        advantages = reinforce_advantages([t.reward for t in turns], log_ratios, settings.kl_weight)
        batch = [Experience(e, a.tolist()) for e, a in zip(episodes, advantages, strict=True)]
        loss = ClippedLoss(settings.clip, settings.clip, correction_cap=settings.correction_cap)
        return await trainee.improve([batch], loss, mean_over="sequences")


def _summary(rounds: Sequence[Round], turns: Sequence[Turn]) -> dict[str, float]:
    if not rounds:
        return {}
    scores = [review.score for round_ in rounds for review in round_.reviews]
    return {
        f"reward/{role}": fmean(turn.reward for turn in turns if turn.role == role)
        for role in PeerRewards._fields
    } | {f"score/{s or 'unreadable'}": scores.count(s) / len(scores) for s in (1, 2, 3, None)}
