"""`coa try`: a few runs of the teacher as they happen, and what all of its runs would take."""

import asyncio
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from itertools import islice
from typing import Any

import polars as pl

from coa_core.commands.episodes import KEPT, with_verdicts
from coa_core.commands.estimate import estimate
from coa_core.commands.terminal import one_line, print_block
from coa_core.data.stored_tasks import StoredTasks
from coa_core.data.tables import read_table
from coa_core.data.trajectories import SCHEMA
from coa_core.distill.teacher.solver import Teacher
from coa_core.evaluation.attempts import outcome_of
from coa_core.graders.state import graded
from coa_core.params import read_params
from coa_core.rollouts.tags import Block
from coa_core.rollouts.tool_specs import stored_specs
from coa_core.runtime import paths
from coa_core.system.concurrency import each
from coa_core.system.errors import Outage, UserError
from coa_core.types import Grader, Task


class OrderedPrinter:
    """Runs go on side by side. One prints as it happens, and the later ones wait their turn."""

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


def try_teacher(count: int) -> None:
    params: dict[str, Any] = read_params()
    if not paths.split("sft").exists():
        print("The tasks are not prepared yet: running `dvc repro prepare`.", file=sys.stderr)
        command = [sys.executable, "-m", "dvc", "repro", "prepare"]
        if subprocess.run(command, stdout=sys.stderr).returncode:
            raise UserError("`dvc repro prepare` failed. See above.")
    runs = asyncio.run(_run(params, _sample(count)))
    if (runs["outcome"] == "outage").all():
        raise Outage("Every run was lost to an outage. `coa doctor` checks each server.")
    print(f"\n{estimate(runs, params)}")


def _sample(count: int) -> list[Task]:
    """The domains take turns, so that a few runs show each of them."""
    split = read_table(paths.split("sft"), "id", "domain")
    if split.is_empty():
        raise UserError("The teacher has no tasks. Add a `use: train` source, or raise splits.sft.")
    ids = set(split.sort(pl.int_range(pl.len()).over("domain"), maintain_order=True)["id"][:count])
    return list(islice((t for t in StoredTasks(paths.split("sft")) if t.id in ids), len(ids)))


async def _run(params: dict[str, Any], tasks: list[Task]) -> pl.DataFrame:
    from coa_core.runtime.graded import open_graded

    own, out = params["generate"], OrderedPrinter(len(tasks))
    async with open_graded(own, own.generate.backend, paths.RESUME / "try") as (runtime, runner):
        teacher = await Teacher.open(own.teacher, runtime, own.seed, own.agent.system)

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
    outcome, note = outcome_of(attempt, False), ""
    if attempt.response is not None:
        grade = await graded(grader, task, attempt.response, attempt.state_reward)
        outcome = "ungraded" if grade.correct is None else outcome_of(attempt, grade.correct)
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
