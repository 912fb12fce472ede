"""X-MAS-Proto, with roles assigned from the dev grid, against the best single model on test."""

from functools import partial
from typing import Any

import polars as pl
from pydantic import NonNegativeInt, PositiveInt

from coa_core.data.stored_tasks import load_tasks
from coa_core.data.tables import read_table
from coa_core.evaluation.attempts import Attempt, Paper, Solver, compare, summarise
from coa_core.evaluation.grid import attempt_of, best_model
from coa_core.programs.functions import FUNCTIONS
from coa_core.programs.proto import proto
from coa_core.stages.shared import paths
from coa_core.stages.shared.params import Sampled
from coa_core.stages.shared.pool import PoolParams, open_pool
from coa_core.stages.shared.tracking import Run
from coa_core.types import Problem


class XmasDesign(Sampled):
    questions: PositiveInt
    approaches: PositiveInt = 4
    cycles: NonNegativeInt = 3


class Params(PoolParams):
    xmas_design: XmasDesign


async def run(params: Params, tracker: Run) -> dict[str, Any]:
    from coa_core.stages.shared.graded import open_graded

    settings, grid = params.xmas_design, read_table(paths.table("xmas_bench", "grid"))
    tasks = load_tasks(paths.split("test"))[: settings.questions]
    single = best_model(grid, "qa")
    domains = dict.fromkeys(task.domain for task in tasks)
    roles = {domain: {f: best_model(grid, f, domain) for f in FUNCTIONS} for domain in domains}
    needed = [single, *(name for team in roles.values() for name in team.values())]

    async with open_graded(params, settings.backend, tracker.saved) as (runtime, examiner):
        pool = await open_pool(params, runtime, needed)

        async def team(problem: Problem) -> Attempt:
            calls = params.caller.calls(problem)
            members = {function: pool[name] for function, name in roles[problem.domain].items()}
            merged = await proto(calls, members, settings.approaches, settings.cycles)
            return attempt_of(merged, calls)

        solvers: list[Solver] = [team, partial(params.caller.alone, pool[single])]
        mixed, alone = await examiner.examine("teams", [Paper(s, tasks) for s in solvers])

    tables = {"proto": mixed, "single": alone}
    tracker.table("answers", pl.concat(t.with_columns(team=pl.lit(n)) for n, t in tables.items()))
    return {
        "proto": summarise(mixed) | {"over_single": compare(mixed, alone), "roles": roles},
        "single": summarise(alone) | {"model": single},
    }
