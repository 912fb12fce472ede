"""Builds the discussion and the reward from the settings, for training and for the audit."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import polars as pl

from coa_core.comas.agreement import AgreementReward
from coa_core.comas.audit import USELESS, audit, audited_solutions
from coa_core.comas.discussion import Discussion, Round
from coa_core.comas.peers import Comas
from coa_core.comas.rewards import (
    REVIEWERS,
    RewardedTurn,
    Rewarder,
    Topic,
    by_chance,
    by_majority,
    by_peers,
    solved,
)
from coa_core.data.tables import load_tasks
from coa_core.evaluation.runner import EvalRunner
from coa_core.evaluation.sample_size import is_enough
from coa_core.evaluation.scoring import score
from coa_core.evaluation.summary import counted
from coa_core.graders.agreement import Agreement
from coa_core.rollouts.agent import Agent
from coa_core.rollouts.attempt import attempt_of
from coa_core.rollouts.outages import OutageWatch
from coa_core.runtime import paths
from coa_core.system.concurrency import gather
from coa_core.system.errors import UserError
from coa_core.system.processes import rank
from coa_core.training.ranks import distributed_map
from coa_core.types import Grade, Grader, Task

log = logging.getLogger(__name__)
_AUDITED_AS = {"gold": "checked", "shuffled": "peer"}


@dataclass(frozen=True)
class DiscussionSetup:
    agents: Sequence[Agent]  # those that learn
    frozen: Mapping[str, Sequence[Round]]
    bases: Sequence[str]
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
            frozen=self.frozen,
        )

    def rewarder(self, outages: OutageWatch) -> Rewarder:
        if self.settings.reward == "gold":
            return _by_gold(self.runner.grader, outages)
        rewarders: dict[str, Rewarder] = {
            "checked": AgreementReward(self.keys, self.bases, self.settings.min_majority),
            "shuffled": by_chance,
            "majority": by_majority,
        }
        return rewarders.get(self.settings.reward, by_peers)

    async def audit(self, tasks: Sequence[Task], seed: int) -> pl.DataFrame:
        """Audits the reward. For a baseline, it audits the reward that it is compared with."""
        name = _AUDITED_AS.get(self.settings.reward, self.settings.reward)
        own = replace(self, settings=self.settings.model_copy(update={"reward": name}))
        outages, count = OutageWatch(self.runner.max_outage_share), self.settings.discussions
        return await audited_solutions(
            own.discussion, count, own.rewarder(outages), self.runner.grader, tasks, outages, seed
        )


def audit_metrics(solutions: pl.DataFrame, settings: Comas) -> dict[str, Any]:
    rows, measure = (
        counted(solutions),
        partial(audit, by_question=settings.normalise_by == "question"),
    )
    domains = sorted(set(rows["domain"]))
    return measure(rows) | {"by_domain": {d: measure(rows.filter(domain=d)) for d in domains}}


def say_audit(solutions: pl.DataFrame) -> None:
    found = audit(counted(solutions))
    if rank() == 0 and found["auroc"] is not None and is_enough(found["n"]):
        within = "unknown" if found["auroc_within"] is None else f"{found['auroc_within']:.2f}"
        log.warning(
            "Before training, the reward is %s on %d dev solutions: AUROC %.2f (%.2f to %.2f), and "
            "%s within a question.%s",
            *(found[key] for key in ("verdict", "n", "auroc", "auroc_low", "auroc_high")),
            within,
            " Expect no gain from it." * (found["verdict"] == USELESS),
        )


def _by_gold(grader: Grader, outages: OutageWatch) -> Rewarder:
    tasks = {task.id: task for task in load_tasks(paths.split("comas_gold"))}
    if not all(task.labelled for task in tasks.values()):
        raise UserError("comas.reward is gold, and some of its questions are unlabelled.")

    async def grade(task: Task, round_: Round) -> Grade:
        return (await score(grader, task, attempt_of(round_.solution))).grade

    async def grades_of(topic: Topic) -> list[Grade]:
        return await gather(grade(tasks[topic[0].id], round_) for round_ in topic[1])

    async def reward(topics: Sequence[Topic], seed: int) -> list[list[RewardedTurn]]:
        turns: list[list[RewardedTurn]] = []
        for (_, rounds), grades in zip(
            topics, await distributed_map(grades_of, topics), strict=True
        ):
            turns.append([])
            for round_, each in zip(rounds, grades, strict=True):
                outages.record(each.reason if each.correct is None else None)
                turns[-1] += [] if each.correct is None else [solved(round_, float(each.correct))]
        return turns

    return reward
