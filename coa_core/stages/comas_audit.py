"""On dev, after training: the reward against the true grade, and which agent is best."""

from functools import partial
from typing import Any

import polars as pl

from coa_core.comas.peers import Comas, DevScores
from coa_core.data.tables import load_tasks, read_table
from coa_core.rollouts.settings import AgentSettings
from coa_core.runtime import paths
from coa_core.runtime.agents import best_on_dev, open_agent
from coa_core.runtime.checkpoints import read_checkpoints, write_checkpoints
from coa_core.runtime.params import GradedParams
from coa_core.runtime.run import StageRun


class Params(GradedParams):
    agent: AgentSettings
    comas: Comas

    def idle_keys(self) -> set[str]:
        return set() if self.comas.enabled else self.keys_but("comas")


async def run(params: Params, tracker: StageRun) -> dict[str, Any]:
    settings, agents = params.comas, read_checkpoints("comas")
    if not settings.enabled or not paths.table("comas", "curve").exists():
        write_checkpoints(tracker, agents)
        return {"agent": 0}

    from coa_core.comas.discussion_setup import DiscussionSetup, audit_metrics
    from coa_core.runtime.eval_runner import open_graded

    earlier, audited = (
        paths.table("comas", "audit"),
        load_tasks(paths.split("dev"))[: settings.audit_tasks],
    )
    tables = {"before": read_table(earlier)} if earlier.exists() else {}
    moments = {"before": [peer.start for peer in settings.peers], "after": agents}
    if tables and [e.weights for e in agents] == [e.weights for e in moments["before"]]:
        tables["after"] = tables["before"]
    async with open_graded(params, settings.backend, tracker.saved) as (runtime, runner):
        for moment in [each for each in moments if audited and each not in tables]:
            async with runtime.host.borrowing():
                distinct = dict.fromkeys(moments[moment])
                opened = {each: await open_agent(runtime, each, params.agent) for each in distinct}
                setup = DiscussionSetup(
                    [opened[c] for c in moments[moment]],
                    settings,
                    runner,
                    runtime.agreement(runner.grader),
                )
                tables[moment] = await runner.journal.part(
                    moment, partial(setup.audit, audited, params.seed)
                )
        if scores := DevScores.read():
            best = scores.after.index(max(scores.after))
            on_dev = {f"agent{number}": score for number, score in enumerate(scores.after)}
        else:
            best, on_dev = await best_on_dev(runtime, runner, agents, params.agent, params.seed)
    write_checkpoints(tracker, [agents[best]])
    if tables:
        named = (table.with_columns(moment=pl.lit(moment)) for moment, table in tables.items())
        tracker.table("solutions", pl.concat(named))
    choice = {"agent": best} | ({"dev_accuracy": on_dev} if on_dev else {})
    return choice | {moment: audit_metrics(table) for moment, table in tables.items()}
