"""Measures every model of the pool at the five functions, by domain, on the dev split."""

from collections import Counter
from typing import Any, Self

from pydantic import PositiveInt, model_validator

from coa_core.data.tables import load_tasks
from coa_core.evaluation.summary import accuracy
from coa_core.runtime import paths
from coa_core.runtime.params import Sampled
from coa_core.runtime.run import StageRun
from coa_core.xmas.grid import Bench, cells
from coa_core.xmas.pool import PoolParams
from coa_core.xmas.team import for_teams


class XmasBench(Sampled):
    enabled: bool = True
    """With `false`, both X-MAS stages are skipped."""
    items_per_cell: PositiveInt = 60
    """The most dev tasks of each domain on which a member is measured."""
    max_roles: PositiveInt = 3
    """The most roles that a member may list when its planning is measured."""


class Params(PoolParams):
    xmas_bench: XmasBench

    def idle_keys(self) -> set[str]:
        return set() if self.xmas_bench.enabled else self.keys_but("xmas_bench")

    @model_validator(mode="after")
    def _has_members(self) -> Self:
        if self.xmas_bench.enabled and not self.xmas.members:
            raise ValueError(
                "xmas: the pool is empty; name a model in it, or set xmas_bench.enabled to false"
            )
        return self


async def run(params: Params, tracker: StageRun) -> dict[str, Any]:
    settings, taken, tasks = params.xmas_bench, Counter[str](), []
    dev = load_tasks(paths.split("dev"))
    if not settings.enabled or all(task.kind == "decision" for task in dev):
        (paths.ARTIFACTS / "xmas_bench" / "off").touch()  # DVC would not restore an empty folder
        return {}

    from coa_core.runtime.eval_runner import open_graded
    from coa_core.xmas.members import caller_of, open_members

    for task in for_teams(dev):
        taken[task.domain] += 1
        if taken[task.domain] <= settings.items_per_cell:
            tasks.append(task)
    opened = open_graded(params, settings.backend, tracker.saved, params.xmas.has_local)
    async with opened as (runtime, runner):
        pool = await open_members(params, runtime, params.xmas.members)
        helpers = {name: pool[name] for name in params.xmas.helpers or list(pool)[:3]}
        bench = Bench(
            runner, caller_of(params, runner.grader, runtime), helpers, settings.max_roles
        )
        helped = await bench.helper_answers(tasks)
        results = await bench.run(pool, tasks, helped)
    tracker.table("helpers", helped)
    tracker.table("answers", results)
    tracker.table("grid", cells(results))
    metrics: dict[str, dict[str, float]] = {name: {"n": len(tasks)} for name in pool}
    for (model, function), rows in results.group_by("model", "function", maintain_order=True):
        metrics[model][function] = accuracy(rows)["accuracy"]
    return metrics
