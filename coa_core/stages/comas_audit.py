"""On dev, after training: the reward against the true grade, and which agent is best."""

from functools import partial
from typing import Any

import polars as pl

from coa_core.comas.peers import ComasParams, DevScores
from coa_core.data.tables import load_tasks, read_table
from coa_core.runtime import paths
from coa_core.runtime.agents import best_on_dev, open_agent
from coa_core.runtime.checkpoints import read_checkpoints, write_checkpoints
from coa_core.runtime.run import StageRun


class Params(ComasParams):
    """Declared here, since a stage's fingerprint holds the code of the module of its `Params`."""


async def run(params: Params, tracker: StageRun) -> dict[str, Any]:
    settings, agents = params.comas, read_checkpoints("comas")
    if not settings.enabled or not paths.table("comas", "curve").exists():
        write_checkpoints(tracker, agents)
        return {"agent": 0}

    from coa_core.comas.discussion_setup import DiscussionSetup, audit_metrics
    from coa_core.comas.frozen import frozen_rounds
    from coa_core.runtime.eval_runner import open_graded

    earlier, audited = (
        paths.table("comas", "audit"),
        load_tasks(paths.split("dev"))[: settings.audit_tasks],
    )
    tables = {"before": read_table(earlier)} if earlier.exists() else {}
    moments = {"before": [peer.start for peer in settings.learners], "after": agents}
    if tables and [e.weights for e in agents] == [e.weights for e in moments["before"]]:
        tables["after"] = tables["before"]
    async with open_graded(params, settings.backend, tracker.saved) as (runtime, runner):
        moments = {name: each for name, each in moments.items() if audited and name not in tables}
        keys, asked = runtime.agreement(runner.grader), [t.problem for t in audited if moments]
        frozen = await frozen_rounds(params, runtime, keys, asked)
        for moment, checkpoints in moments.items():
            async with runtime.host.borrowing():
                distinct = dict.fromkeys(checkpoints)
                opened = {each: await open_agent(runtime, each, params.agent) for each in distinct}
                team = [opened[each] for each in checkpoints]
                setup = DiscussionSetup(team, frozen, params.bases, settings, runner, keys)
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
    return choice | {moment: audit_metrics(table, settings) for moment, table in tables.items()}
