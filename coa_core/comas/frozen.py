"""Frozen agents solve with the tools and never learn, so each solution is made once and kept.

A model that was never distilled knows no format of ours, so it works as the teacher's team does.
"""

from collections.abc import Sequence
from functools import partial

from coa_core.comas.discussion import Round
from coa_core.comas.peers import ComasParams
from coa_core.comas.revision import revised
from coa_core.distill.teacher_runs import cached_teacher
from coa_core.evaluation.journal import chunks
from coa_core.graders.agreement import Agreement
from coa_core.graders.answers import final_answer
from coa_core.rollouts.agent import Rollout
from coa_core.rollouts.attempt import Attempt, Solver
from coa_core.rollouts.episode import Episode
from coa_core.rollouts.outages import OutageWatch
from coa_core.runtime.agents import cached_agent
from coa_core.runtime.resources import Runtime
from coa_core.system.concurrency import gather
from coa_core.system.errors import Outage
from coa_core.system.processes import world
from coa_core.system.progress import progress
from coa_core.training.ranks import distributed_map
from coa_core.types import Problem

Attempts = dict[str, list[Attempt]]  # by problem id


async def frozen_rounds(
    params: ComasParams, runtime: Runtime, keys: Agreement, problems: Sequence[Problem]
) -> dict[str, list[Round]]:
    """Returns the frozen agents' solutions by problem id. Their models are then unloaded."""
    settings, rounds = params.comas, {problem.id: list[Round]() for problem in problems}
    ordered = sorted(dict.fromkeys(problems), key=lambda problem: problem.shared_context)
    revises = settings.revise and any(map(params.team_of, settings.frozen))
    theirs = await _samples(params, runtime, [p for p in ordered if revises and p.kind == "sql"])
    for number, peer in enumerate(settings.frozen, len(settings.learners)):
        async with runtime.host.borrowing():
            solver: Solver
            if team := params.team_of(peer):
                solver = cached_teacher(team, runtime, params.agent.system)
                solver = partial(_revising, solver, keys, theirs)
            else:
                solver = await cached_agent(runtime, peer.start, params.agent, 0.0, params.seed)
            found = await _run(params, f"agent{number}, which is frozen", [solver], ordered)
        for id_, attempts in found.items():
            rounds[id_] += (Round(number, _as_rollout(attempt), []) for attempt in attempts)
    return rounds


async def _samples(params: ComasParams, runtime: Runtime, problems: Sequence[Problem]) -> Attempts:
    """Returns solutions by the weights that the learners start from."""
    settings, temperature = params.comas, params.comas.temperature
    async with runtime.host.borrowing():
        solvers: list[Solver] = []
        for start in dict.fromkeys(peer.start for peer in settings.learners if problems):
            agent = await cached_agent(runtime, start, params.agent, temperature, params.seed)
            solvers += (partial(agent, attempt=n) for n in range(settings.discussions))
        return await _run(params, "first solutions", solvers, problems)


async def _revising(solver: Solver, keys: Agreement, theirs: Attempts, problem: Problem) -> Attempt:
    if problem.id not in theirs:
        return await solver(problem)
    return await revised(solver, keys, problem, theirs[problem.id])


async def _run(
    params: ComasParams, label: str, solvers: Sequence[Solver], problems: Sequence[Problem]
) -> Attempts:
    """Returns each problem's attempts, less those that were lost to an outage."""

    async def tried(solver: Solver, problem: Problem) -> Attempt | Outage:
        try:
            return await solver(problem)
        except Outage as outage:
            return Outage(str(outage))  # a plain one, which can be sent to other processes

    async def solve(problem: Problem) -> list[Attempt | Outage]:
        results = await gather(tried(solver, problem) for solver in solvers)
        bar.update(world())
        return results

    outages, found = OutageWatch(params.max_outage_share), dict[str, list[Attempt]]()
    if not problems:
        return found
    with progress(label, len(problems)) as bar:
        for part in chunks(problems, max(1, params.sampler.rows_per_checkpoint // len(solvers))):
            for problem, results in zip(part, await distributed_map(solve, part), strict=True):
                found[problem.id] = outages.survivors(results)
    outages.check()
    return found


def _as_rollout(attempt: Attempt) -> Rollout:
    answer = attempt.response and final_answer(attempt.response)
    return Rollout(Episode([], 0), [], answer, attempt.truncated, list(attempt.blocks))
