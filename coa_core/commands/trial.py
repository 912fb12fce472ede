"""`coa try`: a few runs of the teacher as they happen, and what all of its runs would take."""

import asyncio
import math
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict
from datetime import timedelta
from functools import partial
from itertools import islice
from typing import Annotated, Any

import polars as pl
from cyclopts import Parameter

from coa_core.commands.options import Count
from coa_core.commands.show import KEPT, with_verdicts
from coa_core.commands.terminal import one_line, print_block
from coa_core.data.tables import StoredTasks, read_table
from coa_core.data.trajectories import SCHEMA
from coa_core.distill.teacher.solver import Teacher, named
from coa_core.evaluation.scoring import score
from coa_core.models.remote.endpoint import Endpoint, Price
from coa_core.params import read_params
from coa_core.report.tables import aligned
from coa_core.rollouts.tags import Block
from coa_core.rollouts.toolbox import stored_specs
from coa_core.runtime import paths
from coa_core.runtime.fingerprint import stale_stages
from coa_core.system.concurrency import each
from coa_core.system.errors import Outage, UserError
from coa_core.types import Grader, Task

_COUNTS = {
    "calls": "calls",
    "prompt_tokens": "prompt tokens",
    "uncached_tokens": "uncached",
    "generated_tokens": "generated",
}


def try_(*, count: Annotated[Count, Parameter(name="-n", help="The number of runs.")] = 3) -> None:
    params: dict[str, Any] = read_params()
    named(params["generate"].teacher)
    making = params["synthesize"]
    if making.synthesize.enabled and (
        not paths.MADE.exists() or "synthesize" in stale_stages({"synthesize": making})
    ):
        from coa_core.commands.trial_synthesis import try_synthesis

        asyncio.run(try_synthesis(making, count))
        return
    if not paths.split("sft").exists() or "prepare" in stale_stages({"prepare": params["prepare"]}):
        print("The tasks are not prepared yet: running `dvc repro prepare`.", file=sys.stderr)
        command = [sys.executable, "-m", "dvc", "repro", "prepare"]
        if subprocess.run(command, stdout=sys.stderr).returncode:
            raise UserError("`dvc repro prepare` failed. See above.")
    runs = asyncio.run(_run(params, _sample(count)))
    if (runs["outcome"] == "outage").all():
        raise Outage("Every run was lost to an outage. `coa doctor` checks each server.")
    print(f"\n{estimate(runs, params)}")


def estimate(runs: pl.DataFrame, params: Mapping[str, Any]) -> str:
    """Returns the cost report, from trajectories with `reason`, `started` and `ended`."""
    runs = runs.filter(pl.col("outcome") != "outage").with_columns(
        runs=1,
        right=pl.col("outcome") == "right",
        kept=pl.col("reason") == KEPT,
        seconds=pl.col("ended") - pl.col("started"),
    )
    figures = runs.select("domain", pl.col("runs", "right", "kept", "seconds", *_COUNTS))
    totals = {name: _total(figures, tasks) for name, tasks in _planned(runs, params).items()}
    teacher = params["generate"].teacher
    models = list(dict.fromkeys([teacher.model, *teacher.roles.values()]))
    prices = [_price(model, params["xmas_bench"].xmas) for model in models]
    tried, took = figures.drop("domain").sum().row(0, named=True), _elapsed(runs)

    rows = [["", "runs", *_COUNTS.values(), "money", "time"]]
    for name, total in ({"this try": tried} | totals).items():
        seconds = took if total is tried else _seconds(total, models, took / len(runs))
        counts = (f"{total[key]:,.0f}" for key in ("runs", *_COUNTS))
        rows.append([name, *counts, _money(total, prices), str(timedelta(seconds=round(seconds)))])
    lines = [f"Of {len(runs)} runs, {tried['right']} were right and {tried['kept']} would be kept."]
    if "generate" in totals:
        lines[0] += f" At that rate generate gives {totals['generate']['kept']:,.0f} trajectories."
    lines += ["", aligned(rows), "", "These figures are rough. A larger -n makes them firmer."]
    if None in prices:
        lines.append("For money, give each endpoint `price: {input, output}` for a million tokens.")
    if any(isinstance(model, str) for model in models):
        lines.append("A local model is faster than this in the stage, where its batches are full.")
    else:
        lines.append("A reply that came from the cache took no time here.")
    return "\n".join(lines)


class OrderedPrinter:
    """Orders the output of concurrent runs: one prints live, and later ones are buffered."""

    def __init__(self, runs: int) -> None:
        self._waiting: list[list[Callable[[], None]]] = [[] for _ in range(runs)]
        self._ended: set[int] = set()
        self._turn = 0

    def print(self, run: int, printer: Callable[[], None], last: bool = False) -> None:
        self._waiting[run].append(printer)
        if last:
            self._ended.add(run)
        while self._turn < len(self._waiting):
            while self._waiting[self._turn]:
                self._waiting[self._turn].pop(0)()
            if self._turn not in self._ended:
                break
            self._turn += 1


def _sample(count: int) -> list[Task]:
    """Returns `count` tasks from the domains in turn, so that a few runs show each domain."""
    split = read_table(paths.split("sft"), "id", "domain")
    if split.is_empty():
        raise UserError(
            "The teacher has no tasks. Add a `use: train` source, set synthesize.tasks, or raise "
            "splits.sft."
        )
    ids = set(split.sort(pl.int_range(pl.len()).over("domain"), maintain_order=True)["id"][:count])
    return list(islice((t for t in StoredTasks(paths.split("sft")) if t.id in ids), len(ids)))


async def _run(params: dict[str, Any], tasks: list[Task]) -> pl.DataFrame:
    from coa_core.runtime.eval_runner import open_graded

    own, out = params["generate"], OrderedPrinter(len(tasks))
    async with open_graded(own, own.generate.backend, paths.RESUME / "try") as (runtime, runner):
        teacher = await Teacher.open(named(own.teacher), runtime, own.seed, own.agent.system)

        async def one(number: int) -> pl.DataFrame:
            def say(block: Block, last: bool = False) -> None:
                out.print(number, partial(print_block, *block), last)

            task, started = tasks[number], time.monotonic()
            title = (
                f"\n{number + 1} of {len(tasks)} · {one_line(f'{task.id} · {task.domain}', 160)}"
            )
            out.print(number, partial(print, title))
            say(Block("question", task.question))
            row = await _graded(teacher, runner.grader, task, say)
            run = pl.DataFrame(
                [row | {"tools": runtime.tools.tags, "specs": stored_specs(runtime.tools.specs)}],
                schema=SCHEMA,
            )
            run = with_verdicts(run, params["filter"].filter, own.seed)
            say(Block("=> filter", _verdict(run["reason"][0], run["weight"][0])), last=True)
            return run.with_columns(started=started, ended=time.monotonic())

        return pl.concat(await each(one, range(len(tasks)), runner.at_once))


async def _graded(
    teacher: Teacher, grader: Grader, task: Task, say: Callable[[Block], None]
) -> dict[str, Any]:
    try:
        attempt = await teacher(task.problem, on_block=say)
    except Outage as outage:
        say(Block("=> outage", str(outage)))
        return task.problem.row | {"outcome": "outage", "blocks": []}
    if attempt.fallbacks:
        say(Block("=> unreadable", f"replies of {', '.join(attempt.fallbacks)}"))
    outcome, grade = await score(grader, task, attempt)
    note = f" ({grade.reason})" * bool(grade.reason)
    if outcome != "right" and any(task.answers):
        note += f"; the gold answer is {one_line(' or '.join(task.answers), 200)}"
    say(Block("=> grade", outcome + note))
    blocks = [block._asdict() for block in attempt.blocks]
    return task.problem.row | asdict(attempt.usage) | {"outcome": outcome, "blocks": blocks}


def _verdict(reason: str, weight: int) -> str:
    if reason != KEPT:
        return f"dropped: {reason}"
    return KEPT + f", and trained on {weight} times" * (weight > 1)


def _planned(runs: pl.DataFrame, params: Mapping[str, Any]) -> dict[str, dict[str, float]]:
    """Returns the number of runs in each domain, for each stage that runs the teacher."""
    generate, evaluate, planned = params["generate"].generate, params["evaluate"].evaluate, {}
    if generate.enabled:
        again = 1 - int(runs["right"].sum()) / len(runs) if generate.until_right else 1
        attempts = sum(again**earlier for earlier in range(generate.attempts))
        planned["generate"] = {domain: n * attempts for domain, n in _sizes("sft").items()}
    if "teacher" in evaluate.models:
        most = evaluate.teacher_tasks or math.inf
        planned["evaluate"] = {d: min(n, most) for d, n in _sizes(evaluate.split).items()}
    return planned


def _sizes(split: str) -> dict[str, float]:
    return dict(read_table(paths.split(split), "domain")["domain"].value_counts().rows())


def _total(figures: pl.DataFrame, planned: Mapping[str, float]) -> dict[str, float]:
    """Extrapolates each domain from its tried runs, or from all runs if none was tried."""
    total = dict.fromkeys(figures.drop("domain").columns, 0.0)
    for domain, number in planned.items():
        like = figures.filter(domain=domain) if domain in figures["domain"] else figures
        for key, mean in like.drop("domain").mean().row(0, named=True).items():
            total[key] += number * mean
    return total


def _elapsed(runs: pl.DataFrame) -> float:
    return runs.select(pl.col("ended").max() - pl.col("started").min()).item()


def _seconds(total: Mapping[str, float], models: list[str | Endpoint], each: float) -> float:
    """Estimates the time. Endpoints run at full concurrency; a local model keeps its pace."""
    limits = [model.concurrency for model in models if isinstance(model, Endpoint)]
    if len(limits) < len(models) or not total["runs"]:
        return total["runs"] * each
    return total["seconds"] / min(total["runs"], *limits)


def _price(model: str | Endpoint, pool: Any) -> Price | None:
    """Returns the model's own price, or its price in the X-MAS pool. Else local is free."""
    if isinstance(model, Endpoint) and model.price:
        return model.price
    for name, price in pool.prices.items():
        if _identity(pool.pool.get(name)) == _identity(model):
            return price
    return Price(input=0, output=0) if isinstance(model, str) else None


def _identity(model: object) -> object:
    return (model.url, model.model) if isinstance(model, Endpoint) else model


def _money(total: Mapping[str, float], prices: list[Price | None]) -> str:
    """Formats the cost. Tokens are not counted by role, so different prices give a range."""
    sums = [each.of(total["prompt_tokens"], total["generated_tokens"]) for each in prices if each]
    if len(sums) < len(prices):
        return "unknown"
    ends = (f"{x:.2g}" if 0 < x < 0.1 else f"{x:,.2f}" for x in (min(sums), max(sums)))
    return " to ".join(dict.fromkeys(ends))
