"""Measures every model of the pool at the five functions, by domain, on the dev split."""

from collections import Counter
from typing import Any

from pydantic import PositiveInt

from coa_core.data.stored_tasks import load_tasks
from coa_core.evaluation.attempts import summarise
from coa_core.evaluation.grid import Bench, cells
from coa_core.stages.shared import paths
from coa_core.stages.shared.params import Sampled
from coa_core.stages.shared.pool import PoolParams, open_pool
from coa_core.stages.shared.tracking import Run


class XmasBench(Sampled):
    items_per_cell: PositiveInt
    max_roles: PositiveInt = 3


class Params(PoolParams):
    xmas_bench: XmasBench


async def run(params: Params, tracker: Run) -> dict[str, Any]:
    from coa_core.stages.shared.graded import open_graded

    settings, taken, tasks = params.xmas_bench, Counter[str](), []
    for task in load_tasks(paths.split("dev")):
        taken[task.domain] += 1
        if taken[task.domain] <= settings.items_per_cell:
            tasks.append(task)
    async with open_graded(params, settings.backend, tracker.saved) as (runtime, examiner):
        pool = await open_pool(params, runtime, params.xmas.pool)
        helpers = [pool[name] for name in params.xmas.helpers]
        results = await Bench(examiner, params.caller, helpers, settings.max_roles).run(pool, tasks)
    tracker.table("answers", results)
    tracker.table("grid", cells(results))
    metrics: dict[str, dict[str, float]] = {name: {} for name in pool}
    for (model, function), rows in results.group_by("model", "function", maintain_order=True):
        metrics[model][function] = summarise(rows)["accuracy"]
    return metrics
