"""CoMAS: every agent learns from shared discussions, by REINFORCE++ or by imitation.

A policy gradient can only strengthen what an agent has sampled itself. Imitation also passes on
what only its peers can do.
"""

from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby, islice
from statistics import fmean, pstdev
from typing import TYPE_CHECKING

from coa_core.comas.collapse import CollapseWatch, Signs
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
from coa_core.training.repairs import repairs, without_credit_for_failures
from coa_core.training.sft import sft_batches, train_sft
from coa_core.training.trainee import Experience, Trainee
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
    watch: CollapseWatch = field(default_factory=CollapseWatch)

    async def train(
        self, problems: Sequence[Problem], seed: int, done: int = 0
    ) -> AsyncIterator[dict[str, float]]:
        """Yields each step's metrics, starting after the `done` steps of an earlier run."""
        each_step = self.settings.questions_per_step
        queue = islice(visits_to(problems, seed), done * each_step, None)
        for step in range(done, self.settings.steps):
            visits = list(islice(queue, each_step))
            topics = await run_discussions(
                self.discussion, visits, self.settings.discussions, self.outages
            )
            turns = await self.reward(topics, derive_seed(seed, "rewards", step))
            metrics = self._observe(topics, [turn for each in turns for turn in each])
            for agent, trainee in enumerate(self.trainees):
                own = derive_seed(seed, "imitate", step, agent)
                logged = await trainee.improve(
                    partial(self._imitate, agent, topics, turns, own)
                    if self.settings.update == "imitate"
                    else partial(self._reinforce, agent, turns, step)
                )
                metrics |= {f"agent{agent}/{name}": value for name, value in logged.items()}
            yield metrics | self.outages.counts

    def _observe(self, topics: Sequence[Topic], turns: Sequence[RewardedTurn]) -> dict[str, float]:
        """Shows the step to the watch, and returns its metrics. Frozen agents count in neither."""
        learners = len(self.trainees)
        topics = [(asked, [r for r in rounds if r.solver < learners]) for asked, rounds in topics]
        turns = [turn for turn in turns if turn.agent < learners]
        self.watch.steps.append(signs := Signs.of(topics, turns, learners))
        metrics = _scores(topics) | _rewards(turns)
        metrics["left_out"] = metrics["solutions"] - sum(turn.role == "solver" for turn in turns)
        for agent, own in enumerate(signs.agents):
            if own:
                metrics[f"agent{agent}/unanswered"] = own.unanswered
                metrics[f"agent{agent}/length"] = own.length
        return metrics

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
        placed = [
            (number, turn)
            for number, turns in enumerate(paid)
            for turn in turns
            if turn.agent == agent and self._trains(turn)
        ]
        if not placed:
            return {"updates": 0}
        scored = [(turn.episode, turn.reward) for _, turn in placed]
        sets = baselines([(turn.role, number) for number, turn in placed], settings.normalise_by)
        experiences, logged = against_batch(trainee, scored, "sequences", sets)
        batches: list[list[Experience]] = [[] for _ in range(settings.mini_batches)]
        for number, own in groupby(zip(placed, experiences, strict=True), lambda each: each[0][0]):
            learnt = _with_repairs([(turn, each) for (_, turn), each in own], settings.repairs)
            batches[number * len(batches) // len(paid)] += learnt
        loss = ClippedLoss(settings.clip, settings.clip, correction_cap=settings.correction_cap)
        logged |= _rewards([turn for _, turn in placed])
        return logged | trainee.learn(batches, loss, "sequences", step)


def _with_repairs(own: Sequence[tuple[RewardedTurn, Experience]], most: int) -> list[Experience]:
    """Returns one question's experiences. An approved solution mends the failed ones, as in RL."""
    if not most:
        return [experience for _, experience in own]
    learnt = [
        without_credit_for_failures(each, turn.solution.call_turns if turn.solution else ())
        for turn, each in own
    ]
    return learnt + repairs([(t.solution, t.reward > APPROVAL) for t, _ in own if t.solution], most)


def baselines(turns: Sequence[tuple[str, int]], normalise_by: str) -> list[list[int]]:
    """Returns the sets of (role, question) turns that are compared, for `against_batch`.

    Alone on its question, a turn would always have advantage 0. So it stays with its role.
    """
    roles: dict[str, list[int]] = {}
    questions: dict[tuple[str, int], list[int]] = {}
    for at, turn in enumerate(turns):
        roles.setdefault("" if normalise_by == "agent" else turn[0], []).append(at)
        questions.setdefault(turn, []).append(at)
    shared = [places for places in questions.values() if places[1:]]
    return [*roles.values(), *(shared if normalise_by == "question" else ())]


def visits_to(problems: Sequence[Problem], seed: int) -> Iterator[tuple[Problem, int]]:
    """Yields the problems in the order in which they are discussed, with a seed for each visit."""
    return endless(problems, derive_seed(seed, "comas"), lambda problem: problem.shared_context)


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
        rounds = [round_ for rounds in held for round_ in rounds]
        topics.append((problem, [*rounds, *discussion.frozen.get(problem.id, ())]))
    return topics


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
        partial(replay, fmt, question, turn.solution.blocks)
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
