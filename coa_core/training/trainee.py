"""A policy under reinforcement learning: a learner, and a sampler kept on its newest weights."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Self

from coa_core.losses.dapo import ClippedLoss
from coa_core.models.host import Host, LocalModel
from coa_core.rollouts.episode import Episode
from coa_core.training.learner.learner import Learner
from coa_core.training.learner.packing import TokenRow
from coa_core.training.ranks import all_gather
from coa_core.training.settings import MeanOver, PolicySettings

_TOTALS = ("tokens", "computed_tokens")


@dataclass(frozen=True)
class Experience:
    episode: Episode
    advantages: Sequence[float]  # one a written token

    def row(self, weight: float, skip_certain: float | None) -> TokenRow:
        """A token sampled with probability p has a gradient in proportion to 1 − p."""
        limit = math.log(skip_certain) if skip_certain else math.inf
        kept = [at for at, logprob in enumerate(self.episode.logprobs) if logprob <= limit]
        columns = {"advantage": self.advantages, "sampled": self.episode.logprobs}
        return TokenRow(
            self.episode.tokens,
            [self.episode.written[at] for at in kept],
            weight,
            {name: [values[at] for at in kept] for name, values in columns.items()},
        )


@dataclass(frozen=True)
class Trainee:
    learner: Learner
    policy: LocalModel
    folder: Path  # always holds the newest weights
    settings: PolicySettings
    reference: Learner | None  # the weights it started from, if a KL term needs them

    @classmethod
    async def start(
        cls,
        learner: Learner,
        host: Host,
        folder: Path,
        settings: PolicySettings,
        reference: Learner | None = None,
    ) -> Self:
        """Give the `reference` of a trainee that started from the same weights, to share it."""
        learner.save(folder)
        reference = reference or (learner.fork() if settings.kl_weight else None)
        return cls(learner, await host.open_trained(folder), folder, settings, reference)

    async def improve(
        self,
        batches: Sequence[Sequence[Experience]],
        loss: ClippedLoss,
        mean_over: MeanOver,
        step: int = 0,
    ) -> dict[str, float]:
        """One update a batch; then the sampler gets the new weights."""
        if self.policy.backend.exact:
            loss = replace(loss, correction_cap=None)
        updates = [rows for batch in batches if (rows := self._weighted(batch, mean_over, loss))]
        if not updates:
            return await self.stay()
        await self.policy.backend.sleep()
        if self.reference and loss.kl_weight:
            updates = [self._with("reference", self.reference, rows) for rows in updates]
        if loss.correction_cap:  # the first update's own pass is still on the old weights
            updates[1:] = [self._with("old", self.learner, rows) for rows in updates[1:]]
        heat, rate = self.settings.temperature, self.settings.rate(step)
        logs = [self.learner.update(rows, loss, heat, rate) for rows in updates]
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
        all_gather(None)  # no process samples from a shared replica that another is still updating

    async def anchors(self, episodes: Sequence[Episode]) -> list[list[float]]:
        """The reference's log-probabilities of the written tokens; with none, the sampler's."""
        if not self.reference:
            return [episode.logprobs for episode in episodes]
        await self.policy.backend.sleep()
        rows = [TokenRow(episode.tokens, episode.written) for episode in episodes]
        return self.reference.logprobs(rows, self.settings.temperature)

    def _with(self, column: str, learner: Learner, rows: list[TokenRow]) -> list[TokenRow]:
        pairs = zip(rows, learner.logprobs(rows, self.settings.temperature), strict=True)
        return [replace(row, columns={**row.columns, column: values}) for row, values in pairs]

    def _weighted(
        self, batch: Sequence[Experience], mean_over: MeanOver, loss: ClippedLoss
    ) -> list[TokenRow]:
        """Tokens that can have no gradient count in the mean, and are never computed."""
        batch = [experience for experience in batch if experience.advantages]
        tokens = sum(len(experience.advantages) for experience in batch)
        rows = (
            each.row(
                1 / (tokens if mean_over == "tokens" else len(batch) * len(each.advantages)),
                self.settings.skip_certain,
            )
            for each in batch
        )
        return [
            row for row in rows if row.trained and (loss.kl_weight or any(row.columns["advantage"]))
        ]
