"""Agentic RL: groups of live-tool episodes, rewarded on their answers, in one clipped loss.

DAPO, GRPO, REINFORCE++ and PPO are settings of it.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from statistics import fmean
from typing import TYPE_CHECKING

from coa_core.losses.dapo import ClippedLoss
from coa_core.rollouts.outages import OutageWatch
from coa_core.system.concurrency import gather
from coa_core.system.errors import Outage
from coa_core.training.curriculum import Curriculum
from coa_core.training.estimators import Critic, Scored, against_batch, against_group
from coa_core.training.ranks import distributed_map
from coa_core.training.repairs import repairs, without_credit_for_failures
from coa_core.training.rewards import RewardedRollout
from coa_core.training.trainee import Experience, Trainee
from coa_core.types import Task, derive_seed

if TYPE_CHECKING:
    from coa_core.training.settings import RlSettings

# Runs one episode of a task, at a temperature and with a seed.
RunEpisode = Callable[[Task, float, int], Awaitable[RewardedRollout | Outage]]
Group = list[RewardedRollout]


@dataclass(frozen=True)
class RlLoop:
    trainee: Trainee
    run_episode: RunEpisode
    outages: OutageWatch
    settings: "RlSettings"
    critic: Critic | None = None
    on_group: Callable[[int, Group], None] = lambda step, group: None  # gets one group per step

    async def train(self, curriculum: Curriculum, done: int = 0) -> AsyncIterator[dict[str, float]]:
        """Yields each step's metrics, starting after the `done` steps of an earlier run.

        With `max_staleness`, the next batch is sampled during the update. It draws from a copy of
        the curriculum, so that a run which resumes from this step draws the same tasks.
        """
        ahead: list[tuple[list[Group], list[Group], Curriculum]] = []

        async def sample_ahead(fork: Curriculum) -> None:
            ahead.append((*await self._fill_batch(fork), fork))

        for step in range(done, self.settings.steps):
            if ahead:
                batch, sampled, fork = ahead.pop()
                curriculum.load_state_dict(fork.state_dict())
            else:
                batch, sampled = await self._fill_batch(curriculum)
            self.on_group(step + 1, (batch or sampled)[0])
            episodes = [episode for group in sampled for episode in group]
            seen = _summary(episodes) | curriculum.learn([(e.task, e.correct) for e in episodes])
            counts = {"groups": len(sampled), "informative_groups": sum(map(_differs, sampled))}
            groups = [[(e.rollout.episode, e.reward) for e in group] for group in batch]
            work = partial(update, self.trainee, groups, self.settings, step, self.critic, batch)
            overlaps = self.settings.max_staleness and step + 1 < self.settings.steps
            meanwhile = sample_ahead(curriculum.fork()) if overlaps else None
            yield await self.trainee.improve(work, meanwhile) | seen | counts | self.outages.counts

    async def _fill_batch(self, curriculum: Curriculum) -> tuple[list[Group], list[Group]]:
        """Returns the kept and all sampled groups. Uniform ones are replaced (dynamic sampling)."""
        batch: list[Group] = []
        sampled: list[Group] = []
        for _ in range(self.settings.sampling_rounds):
            wanted = curriculum.draw(self.settings.tasks_per_step - len(batch))
            for results in await distributed_map(self._group, wanted):
                sampled.append(group := self.outages.survivors(results))
                if _differs(group) if self.settings.drop_uniform else group:
                    batch.append(group)
        return batch, sampled

    async def _group(self, visit: tuple[Task, int]) -> list[RewardedRollout | Outage]:
        task, seed = visit
        seeds = [derive_seed(seed, sample) for sample in range(self.settings.group_size)]
        return await gather(
            self.run_episode(task, self.settings.temperature, each) for each in seeds
        )


def update(
    trainee: Trainee,
    groups: Sequence[Sequence[Scored]],
    settings: "RlSettings",
    step: int = 0,
    critic: Critic | None = None,
    rollouts: Sequence[Group] = (),
) -> dict[str, float]:
    """Updates the policy. Mini-batches hold whole groups, whose episodes share the most tokens.
    `rollouts` has the same groups, with the outcomes of their tool calls."""
    groups = [[each for each in group if each[0].written] for group in groups]
    if not (scored := [each for group in groups for each in group]):
        return {"updates": 0}
    kl_in_loss = settings.kl_weight
    if critic:
        experiences, logged = critic.estimate(scored, settings.mini_batches)
    elif settings.advantage == "reinforce":
        (experiences, logged), kl_in_loss = against_batch(trainee, scored, settings.mean_over), 0.0
    else:
        experiences, logged = against_group(groups)
    batches: list[list[Experience]] = [[] for _ in range(settings.mini_batches)]
    stream = iter(experiences)
    for number, group in enumerate(groups):
        own = list(islice(stream, len(group)))
        if rollouts and settings.repairs:
            turns = (e.rollout.call_turns for e in rollouts[number] if e.rollout.episode.written)
            own = [*map(without_credit_for_failures, own, turns)]
            own += repairs([(e.rollout, e.correct) for e in rollouts[number]], settings.repairs)
        batches[number % len(batches)] += own
    loss = ClippedLoss(
        settings.clip_low,
        settings.clip_high,
        settings.dual_clip,
        kl_in_loss,
        settings.correction_cap,
    )
    return logged | trainee.learn(batches, loss, settings.mean_over, step)


def _differs(group: Sequence[RewardedRollout]) -> bool:
    """Returns whether unshaped rewards differ. Shaped, an all-wrong group teaches only brevity."""
    return len({episode.unshaped for episode in group}) > 1


def _first_fails(episode: RewardedRollout) -> bool:
    return any(turn.outcome == "failed" for turn in episode.rollout.call_turns[:1])


def _summary(sampled: Sequence[RewardedRollout]) -> dict[str, float]:
    if not sampled:
        return {"episodes": 0}
    logprobs = [logprob for e in sampled for logprob in e.rollout.episode.logprobs]
    return {
        "episodes": len(sampled),
        "reward": fmean(e.reward for e in sampled),
        "accuracy": fmean(e.correct for e in sampled),
        "entropy": -fmean(logprobs or [0]),  # unbiased, since tokens are drawn from the policy
        "truncated_share": fmean(e.rollout.truncated for e in sampled),
        "first_call_fails": fmean(_first_fails(e) for e in sampled),
        "repaired": fmean(_first_fails(e) and e.correct for e in sampled),
        "length": fmean(len(e.rollout.episode.written) for e in sampled),
        "tool_calls": fmean(e.rollout.episode.usage.tool_calls for e in sampled),
    }
