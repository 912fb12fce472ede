"""A policy under reinforcement learning: a learner, and a sampler kept on its newest weights."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Self

from coa_core.losses.dapo import ClippedLoss
from coa_core.models.host import Host, LocalModel
from coa_core.rollouts.episode import Episode
from coa_core.system.processes import barrier
from coa_core.training.learner.learner import Learner
from coa_core.training.learner.packing import TokenRow

if TYPE_CHECKING:
    from coa_core.training.settings import MeanOver, PolicySettings

Metrics = dict[str, float]
_TOTALS = ("tokens", "computed_tokens")


@dataclass(frozen=True)
class Experience:
    episode: Episode
    advantages: Sequence[float]  # one for each written token

    def row(self, weight: float) -> TokenRow:
        columns = {"advantage": self.advantages, "sampled": self.episode.logprobs}
        return TokenRow(self.episode.tokens, self.episode.written, weight, columns)


@dataclass(frozen=True)
class Trainee:
    learner: Learner
    host: Host
    policy: LocalModel
    folder: Path  # where the weights end up
    handover: Path  # where the sampler finds each new version of them
    settings: "PolicySettings"
    reference: Learner | None  # the weights it started from, if a KL term needs them

    @classmethod
    async def start(
        cls,
        learner: Learner,
        host: Host,
        folder: Path,
        settings: "PolicySettings",
        reference: Learner | None = None,
        on_policy: bool = True,
    ) -> Self:
        """Starts a trainee. Those that start from the same weights can share a `reference`.
        One that is not `on_policy` samples only to be scored, and so is never rounded to int8."""
        learner.save(folder, for_sampler=True)
        reference = reference or (learner.fork() if settings.kl_weight else None)
        policy = await host.open_trained(folder, corrected=on_policy)
        return cls(learner, host, policy, folder, host.handover(folder), settings, reference)

    async def improve(
        self, work: Callable[[], Metrics], meanwhile: Awaitable[None] | None = None
    ) -> Metrics:
        """Runs the learner's `work`, and then gives the sampler the new weights.

        Samplers that share the learner's GPUs sleep, unless there is sampling to do `meanwhile`.
        """
        if meanwhile is None:
            await self.host.sleep()
            logged = work()
            await self.host.wake()
        else:
            sampling = asyncio.ensure_future(meanwhile)
            try:
                logged = await asyncio.to_thread(self.learner.on_its_device, work)
                await sampling
            finally:
                sampling.cancel()
        if logged["updates"]:
            await self.publish()
        else:  # Publishing also empties the cache, which no checkpoint holds.
            self.policy.backend.forget()
        return logged

    def learn(
        self,
        batches: Sequence[Sequence[Experience]],
        loss: ClippedLoss,
        mean_over: "MeanOver",
        step: int = 0,
    ) -> Metrics:
        """Makes one update for each batch, and returns their combined metrics."""
        versions = {v for batch in batches for each in batch for v in each.episode.versions}
        staleness = self.policy.version - min(versions, default=self.policy.version)
        if self.policy.backend.exact and not staleness:
            loss = replace(loss, correction_cap=None)
        updates = [rows for batch in batches if (rows := self._weighted(batch, mean_over, loss))]
        if not updates:
            return {"updates": 0}
        if self.reference and loss.kl_weight:
            updates = [self._with_logprobs("reference", self.reference, rows) for rows in updates]
        if loss.correction_cap:  # the first update's own pass is still on the old weights
            updates[1:] = [self._with_logprobs("old", self.learner, rows) for rows in updates[1:]]
        temperature, rate = self.settings.temperature, self.settings.rate(step)
        logs = [self.learner.update(rows, loss, temperature, rate) for rows in updates]
        merged = {k: (sum if k in _TOTALS else fmean)([log[k] for log in logs]) for k in logs[0]}
        first = {"sampler_gap": logs[0]["sampler_gap"], "staleness": staleness}
        return merged | first | {"updates": len(logs)}

    async def publish(self) -> None:
        self.learner.save(self.handover, for_sampler=True)
        await self.policy.update(self.handover)
        barrier()  # no process is still reading when the next version is written

    def anchors(self, episodes: Sequence[Episode]) -> list[list[float]]:
        """Returns the written tokens' log-probabilities by the reference, or else the sampler."""
        if not self.reference:
            return [episode.logprobs for episode in episodes]
        rows = [TokenRow(episode.tokens, episode.written) for episode in episodes]
        return self.reference.logprobs(rows, self.settings.temperature)

    def _with_logprobs(self, column: str, learner: Learner, rows: list[TokenRow]) -> list[TokenRow]:
        pairs = zip(rows, learner.logprobs(rows, self.settings.temperature), strict=True)
        return [replace(row, columns={**row.columns, column: values}) for row, values in pairs]

    def _weighted(
        self, batch: Sequence[Experience], mean_over: "MeanOver", loss: ClippedLoss
    ) -> list[TokenRow]:
        """Returns weighted rows. Rows with no gradient count in the mean, but are dropped."""
        batch = [experience for experience in batch if experience.advantages]
        tokens = sum(len(experience.advantages) for experience in batch)
        rows = (
            each.row(1 / (tokens if mean_over == "tokens" else len(batch) * len(each.advantages)))
            for each in batch
        )
        return [row for row in rows if loss.kl_weight or any(row.columns["advantage"])]
