"""Measures accuracy on dev during training, and keeps the weights that did best.

The weights that a stage got are checked first, and later ones replace them only by doing better.
"""

import shutil
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

from coa_core.evaluation.intervals import paired_difference, wilson
from coa_core.rollouts.outages import OutageWatch
from coa_core.system.errors import Outage
from coa_core.system.processes import barrier, rank
from coa_core.training.ranks import distributed_map
from coa_core.training.rewards import RewardedRollout
from coa_core.training.rl import RunEpisode
from coa_core.training.snapshots import oldest_step
from coa_core.training.trainee import Trainee
from coa_core.types import MADE, Task

NO_GAIN = "no checkpoint was better on dev than the model that it started from"


@dataclass(frozen=True)
class Validation:
    trainee: Trainee
    run_episode: RunEpisode
    tasks: Sequence[Task]
    max_outage_share: float
    saved: Path  # the stage's snapshots; beside them, each best step that a resumed run may need
    prefix: str = ""  # of its metrics and its folder, where several policies train together
    run_untrained: RunEpisode | None = None  # for step 0, if that is prompted in another way
    # By step, of which 0 is before training: each task's grade, or None if it was lost.
    grades: dict[int, list[bool | None]] = field(default_factory=dict)

    @property
    def scores(self) -> dict[int, float]:
        return {
            step: fmean([grade for grade in grades if grade is not None] or [0])
            for step, grades in self.grades.items()
        }

    @property
    def has_fallen(self) -> bool:
        """Returns whether the latest check is significantly below the first."""
        count, scores = len(self.tasks), self.scores
        return bool(scores) and wilson(round(scores[max(scores)] * count), count)[1] < scores[0]

    @property
    def folder(self) -> Path:
        return self.saved / "best" / self.prefix

    def state_dict(self) -> dict[str, Any]:
        return {str(step): grades for step, grades in self.grades.items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.grades.update((int(step), grades) for step, grades in state.items())

    async def along(
        self, steps: AsyncIterator[dict[str, float]], every: int, done: int
    ) -> AsyncIterator[dict[str, float]]:
        """Yields the steps, with a check before the first, after the last, and each `every`."""
        step = done
        first = {} if step else {f"{self.prefix}dev_at_start": await self._check(0)}
        async for metrics in steps:
            step += 1
            if step % every == 0 or step == self.trainee.settings.steps:
                metrics[f"{self.prefix}dev_accuracy"] = await self._check(step)
            yield metrics | (first if step == 1 else {})
        # The steps may have ended early, or have been lowered to those of a checkpoint.
        if step not in self.grades:
            await self._check(step)

    def restore_best(self) -> dict[str, Any]:
        """Puts the best weights in the trainee's folder. `dev_gain` compares the best trained
        weights with the initial ones, so it is at most 0 if the initial ones are kept."""
        scores = self.scores
        step = _best(scores)
        if rank() == 0:
            shutil.rmtree(self.trainee.folder)
            shutil.copytree(self.folder / str(step), self.trainee.folder)
        barrier()
        trained = self.grades[_best({n: score for n, score in scores.items() if n} or scores)]
        graded = [
            (task.group, (after, before))
            for task, after, before in zip(self.tasks, trained, self.grades[0], strict=True)
            if after is not None and before is not None
        ]
        gain = paired_difference([pair for _, pair in graded], groups=[g for g, _ in graded])
        made = sum(task.id.startswith(MADE) for task in self.tasks)
        return ({"model_labelled": made} if made else {}) | {
            "best_step": step,
            "dev_at_start": scores[0],
            "dev_accuracy": scores[step],
            "dev_gain": gain | {"n": len(graded)},
        }

    async def _check(self, step: int) -> float:
        run = self.run_episode if step else self.run_untrained or self.run_episode

        async def greedy(task: Task) -> RewardedRollout | Outage:
            return await run(task, 0.0, 0)

        order = sorted(self.tasks, key=lambda task: task.problem.shared_context)
        found = dict(zip(order, await distributed_map(greedy, order), strict=True))
        results = [found[task] for task in self.tasks]
        outages = OutageWatch(self.max_outage_share)
        outages.survivors(results)
        outages.check()
        self.trainee.policy.backend.forget()
        self.grades[step] = [None if isinstance(each, Outage) else each.correct for each in results]
        if _best(scores := self.scores) == step:
            self.trainee.learner.save(self.folder / str(step))
            oldest = oldest_step(self.saved)
            needed = _best({n: s for n, s in scores.items() if n < oldest or n == 0})
            for earlier in range(0 if rank() else needed):
                shutil.rmtree(self.folder / str(earlier), ignore_errors=True)
        return scores[step]


def _best(scores: Mapping[int, float]) -> int:
    """Returns the step with the best score. A tie goes to the earlier step."""
    return max(scores, key=lambda step: (scores[step], -step))
