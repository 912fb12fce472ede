"""Agentic RL with DAPO: groups of live-tool episodes, rewarded on their answers."""

from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import fmean

from coa_core.concurrency import gather
from coa_core.errors import Outage
from coa_core.losses.advantages import group_advantages
from coa_core.losses.objectives import ClippedLoss
from coa_core.losses.rewards import overlong_penalty
from coa_core.programs.agent import Agent, Rollout
from coa_core.rollouts.episode import Episode
from coa_core.rollouts.outages import OutageWatch
from coa_core.rollouts.tags import Block
from coa_core.training.order import endless
from coa_core.training.ranks import shared_out
from coa_core.training.settings import DapoSettings
from coa_core.training.trainee import Experience, Trainee
from coa_core.types import Grader, Task, derive_seed


@dataclass(frozen=True)
class Rewarded:
    rollout: Rollout
    correct: bool
    reward: float


@dataclass(frozen=True)
class Dapo:
    trainee: Trainee
    agent: Agent
    grader: Grader
    outages: OutageWatch
    settings: DapoSettings

    async def train(
        self, tasks: Sequence[Task], seed: int, done: Sequence[Mapping[str, float]] = ()
    ) -> AsyncIterator[dict[str, float]]:
        """`done` is what an interrupted run had yielded."""
        drawn = int(sum(step["groups"] for step in done))
        queue = islice(endless(tasks, derive_seed(seed, "rl")), drawn, None)
        self.outages.resume(done)
        for _ in range(len(done), self.settings.steps):
            useful, sampled = await self._fill_batch(queue)
            groups = [[(e.rollout.episode, e.reward) for e in group] for group in useful]
            metrics = await dapo_update(self.trainee, groups, self.settings)
            metrics |= _summary([episode for group in sampled for episode in group])
            counts = {"groups": len(sampled), "informative_groups": len(useful)}
            yield metrics | counts | self.outages.counts

    async def _fill_batch(
        self, queue: Iterator[tuple[Task, int]]
    ) -> tuple[list[list[Rewarded]], list[list[Rewarded]]]:
        """Dynamic sampling: a group with equal rewards teaches nothing, and is replaced."""
        useful: list[list[Rewarded]] = []
        sampled: list[list[Rewarded]] = []
        for _ in range(self.settings.sampling_rounds):
            wanted = list(islice(queue, self.settings.tasks_per_step - len(useful)))
            for results in await shared_out(self._group, wanted):
                sampled.append(self.outages.survivors(results))
                if len({episode.reward for episode in sampled[-1]}) > 1:
                    useful.append(sampled[-1])
        return useful, sampled

    async def _group(self, visit: tuple[Task, int]) -> list[Rewarded | Outage]:
        task, seed = visit
        seeds = [derive_seed(seed, sample) for sample in range(self.settings.group_size)]
        return await gather(self._episode(task, each) for each in seeds)

    async def _episode(self, task: Task, seed: int) -> Rewarded | Outage:
        """An outage must reach neither the loss nor the baseline."""
        correct = False
        try:
            rollout = await self.agent.run(task.question, self.settings.temperature, seed)
            if rollout.answer is not None:
                grade = await self.grader(task, str(Block("answer", rollout.answer)))
                if grade.correct is None:
                    raise Outage(grade.reason)
                correct = grade.correct
        except Outage as outage:
            return Outage(str(outage))  # a plain one, which can be sent to other processes
        penalty = overlong_penalty(len(rollout.episode.written), self.agent.settings.max_tokens)
        return Rewarded(rollout, correct, correct + penalty * self.settings.overlong_penalty)


async def dapo_update(
    trainee: Trainee, groups: Sequence[Sequence[tuple[Episode, float]]], settings: DapoSettings
) -> dict[str, float]:
    """Mini-batches hold whole groups, whose episodes share the most tokens."""
    batches: list[list[Experience]] = [[] for _ in range(settings.mini_batches)]
    for number, group in enumerate(groups):
        advantages = group_advantages([reward for _, reward in group])
        batches[number % len(batches)] += [
            Experience(episode, [advantage] * len(episode.written))
            for (episode, _), advantage in zip(group, advantages, strict=True)
        ]
    loss = ClippedLoss(
        settings.clip_low,
        settings.clip_high,
        settings.dual_clip,
        settings.kl_weight,
        settings.correction_cap,
    )
    return await trainee.improve(batches, loss, mean_over="tokens")


def _summary(sampled: Sequence[Rewarded]) -> dict[str, float]:
    if not sampled:
        return {"episodes": 0}
    return {
        "episodes": len(sampled),
        "reward": fmean(e.reward for e in sampled),
        "accuracy": fmean(e.correct for e in sampled),
        "truncated_share": fmean(e.rollout.truncated for e in sampled),
        "length": fmean(len(e.rollout.episode.written) for e in sampled),
        "tool_calls": fmean(e.rollout.episode.usage.tool_calls for e in sampled),
    }
