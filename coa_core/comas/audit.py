"""Measures how well a reward tells right solutions from wrong, without seeing gold answers."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from coa_core.comas.discussion import Discussion
from coa_core.comas.loop import run_discussions
from coa_core.comas.rewards import APPROVAL, Rewarder
from coa_core.evaluation.intervals import auroc
from coa_core.evaluation.journal import as_frames
from coa_core.evaluation.scoring import score
from coa_core.rollouts.attempt import attempt_of
from coa_core.rollouts.outages import OutageWatch
from coa_core.system.progress import progress
from coa_core.types import Grader, Task, derive_seed

USELESS = "no better than chance"
_GOOD_AUROC = 0.8  # An interval that holds both this and chance is too wide to tell.


async def audited_solutions(
    discussion: Discussion,
    count: int,
    reward: Rewarder,
    grader: Grader,
    tasks: Sequence[Task],
    outages: OutageWatch,
    seed: int,
) -> pl.DataFrame:
    """Returns a row per solution of `count` discussions a task. A masked one has no reward."""
    visits = [(task.problem, derive_seed(seed, "audit", task.id)) for task in tasks]
    with progress("audit", len(tasks)) as bar:
        topics = await run_discussions(discussion, visits, count, outages)
        bar.update(len(tasks))
    rows: list[dict[str, Any]] = []
    for task, (_, rounds), turns in zip(tasks, topics, await reward(topics, seed), strict=True):
        paid = {id(turn.episode): turn.reward for turn in turns if turn.role == "solver"}
        for round_ in (each for each in rounds if each.solver < len(discussion.agents)):
            outcome, _ = await score(grader, task, attempt := attempt_of(round_.solution))
            pieces = [{"text": text, "trained": own} for text, own in attempt.pieces]
            found: dict[str, Any] = {
                "agent": round_.solver,
                "outcome": outcome,
                "response": attempt.response or "",
                "difficulty": task.difficulty,
                "pieces": pieces,
                "reward": paid.get(id(round_.solution.episode)),
            }
            rows.append(
                task.problem.row | found | vars(attempt.usage) | {"blocks": [], "fallbacks": []}
            )
    outages.check()
    return pl.concat(as_frames(rows))


def audit(solutions: pl.DataFrame, by_question: bool = False) -> dict[str, Any]:
    """Returns the reward's quality metrics, from rows with `id`, `agent`, `reward` and `outcome`.

    The rates are of the solutions that are trained on. If they are compared `by_question`, those
    whose rewards are all equal teach nothing, and would flatter the reward.
    """
    paid = solutions.drop_nulls("reward")
    area, within = auroc(paid["reward"], paid["outcome"] == "right"), _within(paid)
    differ = pl.col("reward").n_unique().over("id", "agent") > 1
    alone = pl.len().over("id", "agent") == 1
    trained = paid.filter(differ | alone) if by_question else paid
    right, approved = trained["outcome"] == "right", trained["reward"] > APPROVAL
    both = int((right & approved).sum())
    return {
        "n": len(paid),
        "masked": len(solutions) - len(paid),
        "trained": len(trained),
        "base_rate": right.mean(),
        "approved": approved.mean(),
        "precision": both / approved.sum() if approved.any() else None,
        "recall": both / right.sum() if right.any() else None,
        **area,
        "auroc_within": within,
        "verdict": _verdict(area, within),
    }


def _verdict(area: dict[str, Any], within: float | None) -> str:
    if area["auroc"] is None:
        return "untested"
    if within is not None and within <= 0.5:
        return USELESS
    if area["auroc_low"] > 0.5:
        return "better than chance"
    return "unproven" if area["auroc_high"] >= _GOOD_AUROC else USELESS


def _within(solutions: pl.DataFrame) -> float | None:
    """Returns the AUROC within questions, which knowing the hard questions cannot raise."""
    right = pl.col("outcome") == "right"
    pairs = (
        solutions.filter(right)
        .select("id", "reward")
        .join(solutions.filter(~right).select("id", "reward"), on="id")
    )
    return pairs.select(((pl.col("reward") - pl.col("reward_right")).sign() + 1).mean() / 2).item()
