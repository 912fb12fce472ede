"""On dev, outside training: the peer reward against the true grade, and which agent is best."""

from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from coa_core.comas.audit import audit
from coa_core.comas.discussion import Discussion
from coa_core.comas.peers import Comas
from coa_core.comas.rewards import REVIEWERS, reviewed
from coa_core.data.stored_tasks import load_tasks
from coa_core.evaluation.attempts import Attempt, EvalJob, attempt_of
from coa_core.evaluation.summary import counted
from coa_core.rollouts.settings import AgentSettings
from coa_core.runtime import paths
from coa_core.runtime.agents import best_on_dev, open_agent
from coa_core.runtime.checkpoints import read_checkpoints, write_checkpoints
from coa_core.runtime.params import GradedParams
from coa_core.runtime.run import Run
from coa_core.types import Problem, derive_seed


class Params(GradedParams):
    agent: AgentSettings
    comas: Comas


async def run(params: Params, tracker: Run) -> dict[str, Any]:
    settings, agents = params.comas, read_checkpoints("comas")
    if not settings.enabled:
        write_checkpoints(tracker, agents)
        return {"agent": 0}

    from coa_core.runtime.graded import open_graded

    tables = {}
    audited = load_tasks(paths.split("dev"))[: settings.audit_tasks]
    moments = {"before": [peer.start for peer in settings.peers], "after": agents}
    reviewers = REVIEWERS[settings.reward] or REVIEWERS["peer"]
    async with open_graded(params, settings.backend, tracker.saved) as (runtime, runner):
        for moment, checkpoints in moments.items() if audited else ():
            async with runtime.host.borrowing():
                opened = {
                    c: await open_agent(runtime, c, params.agent)
                    for c in dict.fromkeys(checkpoints)
                }
                peers = [opened[checkpoint] for checkpoint in checkpoints]
                discussion = Discussion(peers, settings.discussion, settings.temperature, reviewers)
                job = EvalJob(partial(_reviewed, discussion, params.seed), audited)
                (tables[moment],) = await runner.run(f"audit {moment}", [job])
        best, on_dev = await best_on_dev(runtime, runner, agents, params.agent, params.seed)
    write_checkpoints(tracker, [agents[best]])
    if tables:
        tracker.table(
            "solutions", pl.concat(t.with_columns(moment=pl.lit(m)) for m, t in tables.items())
        )
    choice = {"agent": best} | ({"dev_accuracy": on_dev} if on_dev else {})
    return choice | {moment: _audited(counted(table)) for moment, table in tables.items()}


async def _reviewed(discussion: Discussion, seed: int, problem: Problem) -> Attempt:
    round_ = await discussion.round(problem.question, [], derive_seed(seed, "audit", problem.id))
    return replace(attempt_of(round_.solution), reward=next(reviewed(round_)).reward)


def _audited(solutions: pl.DataFrame) -> dict[str, Any]:
    domains = sorted(set(solutions["domain"]))
    return audit(solutions) | {"by_domain": {d: audit(solutions.filter(domain=d)) for d in domains}}
