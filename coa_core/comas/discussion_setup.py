"""The discussion and the reward that the settings ask for, for training and for its audit."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import polars as pl

from coa_core.comas.audit import USELESS, audit, audited_solutions
from coa_core.comas.checks import EvidenceRewards
from coa_core.comas.discussion import Discussion
from coa_core.comas.gold import by_gold
from coa_core.comas.peers import Comas
from coa_core.comas.rewards import REVIEWERS, Rewarder, by_chance, by_majority, by_peers
from coa_core.evaluation.attempts import EvalRunner
from coa_core.evaluation.summary import counted
from coa_core.graders.agreement import Agreement
from coa_core.rollouts.agent import Agent
from coa_core.rollouts.outages import OutageWatch
from coa_core.system.processes import rank
from coa_core.types import Task

log = logging.getLogger(__name__)
_UNSHUFFLED = {"gold": "checked", "shuffled": "peer", "shuffled_checked": "checked"}


@dataclass(frozen=True)
class DiscussionSetup:
    agents: Sequence[Agent]
    settings: Comas
    runner: EvalRunner
    keys: Agreement

    @property
    def discussion(self) -> Discussion:
        own = self.settings
        return Discussion(
            self.agents,
            own.discussion,
            own.temperature,
            REVIEWERS[own.reward],
            gold=own.reward == "gold",
        )

    def rewarder(self, outages: OutageWatch) -> Rewarder:
        if self.settings.reward == "gold":
            return by_gold(self.runner.grader, outages)
        evidence = EvidenceRewards(self.keys, self.settings.min_majority)
        rewarders: dict[str, Rewarder] = {
            "checked": evidence.checked,
            "shuffled_checked": partial(by_chance, rewarder=evidence.checked),
            "vote": evidence.voted,
            "shuffled": by_chance,
            "majority": by_majority,
        }
        return rewarders.get(self.settings.reward, by_peers)

    async def audit(self, tasks: Sequence[Task], seed: int) -> pl.DataFrame:
        """A baseline's own reward needs no audit, so the reward beside it is audited."""
        name = _UNSHUFFLED.get(self.settings.reward, self.settings.reward)
        own = replace(self, settings=self.settings.model_copy(update={"reward": name}))
        outages, count = OutageWatch(self.runner.max_outage_share), self.settings.discussions
        return await audited_solutions(
            own.discussion, count, own.rewarder(outages), self.runner.grader, tasks, outages, seed
        )


def audit_metrics(solutions: pl.DataFrame) -> dict[str, Any]:
    rows = counted(solutions)
    domains = sorted(set(rows["domain"]))
    return audit(rows) | {"by_domain": {d: audit(rows.filter(domain=d)) for d in domains}}


def say_audit(solutions: pl.DataFrame) -> None:
    found = audit(counted(solutions))
    if rank() == 0 and found["auroc"] is not None:
        within = "unknown" if found["auroc_within"] is None else f"{found['auroc_within']:.2f}"
        log.warning(
            "Before training, the reward is %s on %d dev solutions: AUROC %.2f (%.2f to %.2f), and "
            "%s within a question.%s",
            *(found[key] for key in ("verdict", "n", "auroc", "auroc_low", "auroc_high")),
            within,
            " Expect no gain from it." * (found["verdict"] == USELESS),
        )
