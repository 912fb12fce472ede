"""A policy under reinforcement learning: a learner, and a sampler kept on its newest weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Literal, Self

from coa_core.losses.objectives import ClippedLoss
from coa_core.models.host import Host, LocalModel
from coa_core.rollouts.episode import Episode
from coa_core.training.learner.learner import Learner
from coa_core.training.learner.packing import Row
from coa_core.training.ranks import everyone

_TOTALS = ("tokens", "computed_tokens")


@dataclass(frozen=True)
class Experience:
    episode: Episode
    advantages: Sequence[float]  # one a written token

    @property
    def row(self) -> Row:
        columns = {"advantage": self.advantages, "sampled": self.episode.logprobs}
        return Row(self.episode.tokens, self.episode.written, columns=columns)


@dataclass(frozen=True)
class Trainee:
    learner: Learner
    policy: LocalModel
    folder: Path  # always holds the newest weights
    temperature: float
    reference: Learner | None  # the weights it started from, if a KL term needs them

    @classmethod
    async def start(
        cls, learner: Learner, host: Host, folder: Path, temperature: float, with_reference: bool
    ) -> Self:
        learner.save(folder)
        reference = learner.fork() if with_reference else None
        return cls(learner, await host.open_trained(folder), folder, temperature, reference)

    async def improve(
        self,
        batches: Sequence[Sequence[Experience]],
        loss: ClippedLoss,
        mean_over: Literal["tokens", "sequences"],
    ) -> dict[str, float]:
        """One update a batch; then the sampler gets the new weights."""
        if self.policy.backend.exact:
            loss = replace(loss, correction_cap=None)
        updates = [rows for batch in batches if (rows := _weighted(batch, mean_over, loss))]
        if not updates:
            return await self.stay()
        await self.policy.backend.sleep()
        if self.reference and loss.kl_weight:
            updates = [self._with("reference", self.reference, rows) for rows in updates]
        if loss.correction_cap:  # the first update's own pass is still on the old weights
            updates[1:] = [self._with("old", self.learner, rows) for rows in updates[1:]]
        logs = [self.learner.update(rows, loss, self.temperature) for rows in updates]
        await self.publish()
        merged = {k: (sum if k in _TOTALS else fmean)([log[k] for log in logs]) for k in logs[0]}
        return merged | {"updates": len(logs), "sampler_gap": logs[0]["sampler_gap"]}

    async def stay(self) -> dict[str, float]:
        """A step without an update. It too empties the cache, which no checkpoint holds."""
        self.policy.backend.forget()
        return {"updates": 0}

    async def publish(self) -> None:
        self.learner.save(self.folder)
        await self.policy.update(self.folder)
        everyone(None)  # no process samples from a shared replica that another is still updating

    def _with(self, column: str, learner: Learner, rows: list[Row]) -> list[Row]:
        pairs = zip(rows, learner.logprobs(rows, self.temperature), strict=True)
        return [replace(row, columns={**row.columns, column: values}) for row, values in pairs]


def _weighted(batch: Sequence[Experience], mean_over: str, loss: ClippedLoss) -> list[Row]:
    """Rows that can have no gradient count in the mean, and are never computed."""
    rows = [experience.row for experience in batch if experience.episode.written]
    tokens = sum(len(row.trained) for row in rows)
    return [
        replace(row, weight=1 / (tokens if mean_over == "tokens" else len(rows) * len(row.trained)))
        for row in rows
        if loss.kl_weight or any(row.columns["advantage"])
    ]
