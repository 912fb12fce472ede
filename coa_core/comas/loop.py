"""CoMAS: every agent learns from shared discussions, by REINFORCE++ or by imitation.

A policy gradient can only strengthen what an agent has sampled itself. Imitation also passes on
what only its peers can do.
"""

from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from statistics import fmean, pstdev
from typing import TYPE_CHECKING

from coa_core.comas.discussion import Discussion, Round
from coa_core.comas.rewards import APPROVAL, RewardedTurn, Rewarder, Topic
from coa_core.losses.dapo import ClippedLoss
from coa_core.rollouts.agent import Agent, format_of
from coa_core.rollouts.formats import replay
from coa_core.rollouts.outages import OutageWatch
from coa_core.system.errors import Outage
from coa_core.training.curriculum import endless
from coa_core.training.estimators import against_batch
from coa_core.training.learner.learner import Learner
from coa_core.training.ranks import distributed_map
from coa_core.training.sft import sft_batches, train_sft
from coa_core.training.trainee import Trainee
from coa_core.types import Problem, derive_seed

if TYPE_CHECKING:
    from coa_core.comas.settings import ComasLoopSettings

Lesson = tuple[str, RewardedTurn]  # a question, and the turn whose solution is imitated


@dataclass(frozen=True)
class ComasLoop:
    trainees: Sequence[Trainee]
    discussion: Discussion
    reward: Rewarder
    outages: OutageWatch
    settings: "ComasLoopSettings"

    async def train(
        self, problems: Sequence[Problem], seed: int, done: int = 0
    ) -> AsyncIterator[dict[str, float]]:
        """Yields each step's metrics, starting after the `done` steps of an earlier run."""
        each_step = self.settings.questions_per_step
        queue = islice(endless(problems, derive_seed(seed, "comas")), done * each_step, None)
        for step in range(done, self.settings.steps):
            visits = list(islice(queue, each_step))
            topics = await run_discussions(
                self.discussion, visits, self.settings.discussions, self.outages
            )
            turns = await self.reward(topics, derive_seed(seed, "rewards", step))
            metrics = _scores(topics) | _unanswered(topics)
            metrics |= _rewards([t for each in turns for t in each])
            for agent, trainee in enumerate(self.trainees):
                own = derive_seed(seed, "imitate", step, agent)
                logged = await trainee.improve(
                    partial(self._imitate, agent, topics, turns, own)
                    if self.settings.update == "imitate"
                    else partial(self._reinforce, agent, turns, step)
                )
                metrics |= {f"agent{agent}/{name}": value for name, value in logged.items()}
            yield metrics | self.outages.counts

    def _trains(self, turn: RewardedTurn) -> bool:
        return bool(turn.episode.written) and not (turn.truncated and self.settings.mask_truncated)

    def _imitate(
        self, agent: int, topics: Sequence[Topic], paid: Sequence[Sequence[RewardedTurn]], seed: int
    ) -> dict[str, float]:
        lessons = [
            (problem.question, lesson)
            for (problem, _), turns in zip(topics, paid, strict=True)
            if (lesson := lesson_for(agent, turns))
        ]
        learner, size = self.trainees[agent].learner, self.settings.batch_size
        return (
            _rewards([turn for turns in paid for turn in turns if turn.agent == agent])
            | {"lessons": len(lessons), "from_peers": sum(t.agent != agent for _, t in lessons)}
            | imitate(learner, self.discussion.agents[agent], lessons, size, seed)
        )

    def _reinforce(
        self, agent: int, paid: Sequence[Sequence[RewardedTurn]], step: int
    ) -> dict[str, float]:
        settings, trainee = self.settings, self.trainees[agent]
        by_topic = [[t for t in each if t.agent == agent and self._trains(t)] for each in paid]
        if not (turns := [turn for topic in by_topic for turn in topic]):
            return {"updates": 0}
        peers = [
            {"agent": (), "role": turn.role, "question": (turn.role, number)}[settings.normalise_by]
            for number, topic in enumerate(by_topic)
            for turn in topic
        ]
        batch, logged = against_batch(trainee, [(t.episode, t.reward) for t in turns], peers)
        loss = ClippedLoss(settings.clip, settings.clip, correction_cap=settings.correction_cap)
        return _rewards(turns) | logged | trainee.learn([batch], loss, "sequences", step)


async def run_discussions(
    discussion: Discussion, visits: Sequence[tuple[Problem, int]], count: int, outages: OutageWatch
) -> list[Topic]:
    """Runs `count` discussions of each (problem, seed), and returns the rounds by problem."""

    async def discuss(asked: tuple[Problem, int]) -> list[Round] | Outage:
        problem, seed = asked
        setup = problem.setup and replace(
            problem.setup, rewarded=problem.setup.rewarded or discussion.gold
        )
        try:
            return await replace(discussion, setup=setup).run(problem.question, seed)
        except Outage as outage:
            return Outage(str(outage))  # a plain one, which can be sent to other processes

    asked = [(problem, derive_seed(visit, n)) for problem, visit in visits for n in range(count)]
    results, topics = iter(await distributed_map(discuss, asked)), []
    for problem, _ in visits:
        held: list[list[Round]] = outages.survivors(list(islice(results, count)))
        topics.append((problem, [round_ for rounds in held for round_ in rounds]))
    return topics


def collapse(curve: Sequence[Mapping[str, float]]) -> str | None:
    """Returns how the last three steps' reviews have collapsed, if there are enough to tell."""
    recent = [point for point in curve[-3:] if point.get("reviews")]
    if sum(point["reviews"] for point in recent) < 20:
        return None
    unreadable = fmean(point.get("score/unreadable", 0) for point in recent)
    if unreadable >= 0.5:
        return "most scores are unreadable"
    approval = fmean(point.get("reward/solver", 0) for point in recent) / (1 - unreadable)
    if approval >= 0.97:
        return "nearly every solution is approved"
    if approval <= 0.03:
        return "nearly every solution is rejected"
    for key in sorted({key for point in recent for key in point if key.endswith("/unanswered")}):
        first, last = ([p[key] for p in part if key in p] for part in (curve[:-3][:3], recent))
        if first and fmean(last) - fmean(first) >= 0.3:
            return f"{key.partition('/')[0]} is learning to give no answer"
    return None


def lesson_for(agent: int, turns: Sequence[RewardedTurn]) -> RewardedTurn | None:
    """Returns the best approved turn on a question that the agent failed, or None. Ties go to the
    agent's own solution, and then to the shorter one."""
    solving = [turn for turn in turns if turn.solution]
    if all(turn.reward > APPROVAL for turn in solving if turn.agent == agent):
        return None
    return max(
        (turn for turn in solving if turn.reward > APPROVAL and _is_whole(turn)),
        key=lambda turn: (turn.reward, turn.agent == agent, -len(turn.episode.written)),
        default=None,
    )


def imitate(
    learner: Learner, agent: Agent, lessons: Sequence[Lesson], batch_size: int, seed: int
) -> dict[str, float]:
    """Trains on the solutions, re-tokenised for the agent as a teacher's run is in SFT."""
    fmt = format_of(agent.policy.tokens, agent.tools.specs, agent.settings, agent.distilled)
    examples = [
        [partial(replay, fmt, question, turn.solution.blocks)]
        for question, turn in lessons
        if turn.solution
    ]
    losses = [log["loss"] for log in train_sft(learner, sft_batches(examples, 1, batch_size, seed))]
    return {"updates": len(losses)} | ({"loss": fmean(losses)} if losses else {})


def _is_whole(turn: RewardedTurn) -> bool:
    return turn.solution is not None and turn.solution.tidy and turn.solution.answer is not None


def _rewards(turns: Sequence[RewardedTurn]) -> dict[str, float]:
    roles = dict.fromkeys(turn.role for turn in turns)
    return {f"reward/{role}": fmean(t.reward for t in turns if t.role == role) for role in roles}


def _scores(topics: Sequence[Topic]) -> dict[str, float]:
    rounds = [round_ for _, held in topics for round_ in held]
    reviews = [review for round_ in rounds for review in round_.reviews]
    metrics: dict[str, float] = {"solutions": len(rounds), "reviews": len(reviews)}
    if scores := [review.scoring.score for review in reviews if review.scoring]:
        metrics |= {
            f"score/{s or 'unreadable'}": scores.count(s) / len(scores) for s in (1, 2, 3, None)
        }
        metrics["score/spread"] = pstdev([score for score in scores if score] or [0])
    return metrics


def _unanswered(topics: Sequence[Topic]) -> dict[str, float]:
    rounds = [round_ for _, held in topics for round_ in held]
    return {
        f"agent{agent}/unanswered": fmean(
            round_.solution.answer is None for round_ in rounds if round_.solver == agent
        )
        for agent in sorted({round_.solver for round_ in rounds})
    }
