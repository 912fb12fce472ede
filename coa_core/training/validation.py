"""Accuracy on dev during training, and the weights that had the best."""

import shutil
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

from coa_core.evaluation.intervals import wilson
from coa_core.rollouts.outages import OutageWatch
from coa_core.system.collectives import barrier
from coa_core.system.errors import Outage
from coa_core.system.processes import rank
from coa_core.training.ranks import distributed_map
from coa_core.training.rewards import RewardedRollout
from coa_core.training.rl import RunEpisode
from coa_core.training.snapshots import oldest_step
from coa_core.training.trainee import Trainee
from coa_core.types import Task


@dataclass(frozen=True)
class Validation:
    trainee: Trainee
    run_episode: RunEpisode
    tasks: Sequence[Task]
    max_outage_share: float
    saved: Path  # the stage's snapshots; beside them, each best step that a resumed run may need
    scores: dict[int, float] = field(default_factory=dict)  # by step; 0 is before training
    prefix: str = ""  # of its metrics and its folder, where several policies train together

    @property
    def has_fallen(self) -> bool:
        """Whether the latest check is below the first by more than chance allows."""
        count, scores = len(self.tasks), self.scores
        return bool(scores) and wilson(round(scores[max(scores)] * count), count)[1] < scores[0]

    @property
    def folder(self) -> Path:
        return self.saved / "best" / self.prefix

    def state_dict(self) -> dict[str, Any]:
        return {str(step): score for step, score in self.scores.items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.scores.update((int(step), score) for step, score in state.items())

    async def along(
        self, steps: AsyncIterator[dict[str, float]], every: int, done: int
    ) -> AsyncIterator[dict[str, float]]:
        """The steps, with a check before the first, after the last, and every so many."""
        step = done
        first = {} if step else {f"{self.prefix}dev_at_start": await self._check(0)}
        async for metrics in steps:
            step += 1
            if step % every == 0 or step == self.trainee.settings.steps:
                metrics[f"{self.prefix}dev_accuracy"] = await self._check(step)
            yield metrics | (first if step == 1 else {})
        if (
            step not in self.scores
        ):  # the steps ended early, or were lowered to those of a checkpoint
            await self._check(step)

    def restore_best(self) -> dict[str, float]:
        scores = self.scores
        step = _best(scores)
        if rank() == 0:
            shutil.rmtree(self.trainee.folder)
            shutil.copytree(self.folder / str(step), self.trainee.folder)
        barrier()
        return {"best_step": step, "dev_at_start": scores[0], "dev_accuracy": scores[step]}

    async def _check(self, step: int) -> float:
        async def greedy(task: Task) -> RewardedRollout | Outage:
            return await self.run_episode(task, 0.0, 0)

        outages, scores = OutageWatch(self.max_outage_share), self.scores
        results: list[RewardedRollout] = outages.survivors(
            await distributed_map(greedy, self.tasks)
        )
        outages.check()
        self.trainee.policy.backend.forget()
        scores[step] = fmean([result.correct for result in results] or [0])
        if scores[step] == max(scores.values()):
            self.trainee.learner.save(self.folder / str(step))
            oldest = oldest_step(self.saved)
            needed = _best({n: s for n, s in scores.items() if n < oldest or n == 0})
            for earlier in range(0 if rank() else needed):
                shutil.rmtree(self.folder / str(earlier), ignore_errors=True)
        return scores[step]


def _best(scores: Mapping[int, float]) -> int:
    return max(scores, key=lambda step: (scores[step], step))
