"""Selects RL tasks by pass rate: not answerable from memory, not trivial, not hopeless."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from statistics import fmean
from typing import Self

import polars as pl
from pydantic import PositiveInt, model_validator

from coa_core.evaluation.runner import EvalRunner
from coa_core.evaluation.scoring import score
from coa_core.models.remote.endpoint import ChatModel
from coa_core.rollouts.attempt import Attempt
from coa_core.rollouts.episode import Session
from coa_core.rollouts.outages import OutageWatch
from coa_core.rollouts.prompting import ANSWERING
from coa_core.system.concurrency import gather
from coa_core.system.errors import Outage, UserError
from coa_core.system.settings import Settings
from coa_core.training.settings import Share
from coa_core.types import Chat, Grader, Task, derive_seed

Try = Callable[[Task, int], Awaitable[bool | Outage]]  # whether one seeded try was right


class Band(Settings):
    samples: PositiveInt = 16
    """A task's pass rate is measured on this many tries."""
    min_pass_rate: Share = 0.0
    """A task with a lower pass rate than this is left out."""
    max_pass_rate: Share = 1.0
    """A task with a higher pass rate than this is left out."""

    @model_validator(mode="after")
    def _not_empty(self) -> Self:
        if self.min_pass_rate > self.max_pass_rate:
            raise ValueError("min_pass_rate is above max_pass_rate; swap them")
        return self


class BandWithoutTools(Band):
    model: ChatModel | None = None
    """This model answers without tools. By default it is the untrained student."""
    max_tokens: PositiveInt = 256
    """A reply without tools has at most this many tokens."""


class Selection(Settings):
    without_tools: BandWithoutTools | None = None
    """Keeps tasks by the pass rate of a model that has no tools."""
    with_policy: Band | None = None
    """Keeps tasks by the pass rate of the model that RL starts from."""


async def from_memory(
    model: Chat, grader: Grader, max_tokens: int, task: Task, seed: int
) -> bool | Outage:
    try:
        messages = ANSWERING.messages(task.question.strip())
        reply = await Session(seed).ask(model, messages, ("", 1), max_tokens, 1.0)
    except Outage as outage:
        return Outage(str(outage))
    _, grade = await score(grader, task, Attempt(reply.text, reply.truncated))
    return Outage(grade.reason) if grade.correct is None else grade.correct


async def select(
    name: str, band: Band, try_: Try, tasks: Sequence[Task], runner: EvalRunner, seed: int
) -> tuple[list[Task], pl.DataFrame]:
    """Returns the tasks within the band, and all pass rates. A task with no rate is kept."""
    from coa_core.training.ranks import distributed_map

    async def tries(task: Task) -> list[bool | Outage]:
        seeds = (derive_seed(seed, name, task.id, n) for n in range(band.samples))
        return await gather(try_(task, each) for each in seeds)

    async def measure(part: Sequence[Task]) -> pl.DataFrame:
        found: list[list[bool]] = [
            outages.survivors(each) for each in await distributed_map(tries, part)
        ]
        outages.check()
        rates = pl.Series([fmean(each) if each else None for each in found], dtype=pl.Float64)
        return pl.DataFrame({"id": [task.id for task in part], "pass_rate": rates})

    journal, outages = runner.journal, OutageWatch(runner.max_outage_share)
    size = max(1, journal.rows_per_part // band.samples)
    parts, at = [], 0
    while at < len(tasks):  # a part that was saved earlier may be of another size
        parts.append(await journal.part(f"{name} {at}", partial(measure, tasks[at : at + size])))
        at += len(parts[-1])
    journal.forget()
    within = pl.col("pass_rate").is_between(band.min_pass_rate, band.max_pass_rate).fill_null(True)
    table = pl.concat(parts).with_columns(test=pl.lit(name), kept=within)
    if not table["kept"].any():
        raise UserError(
            f"rl.selection.{name} keeps none of the {len(tasks)} tasks: their pass rates run from "
            f"{table['pass_rate'].min()!s} to {table['pass_rate'].max()!s}. Widen its limits."
        )
    return [task for task, kept in zip(tasks, table["kept"], strict=True) if kept], table
