"""`coa try` before there are tasks: a few drafts with their verdicts, and what all would take."""

import tempfile
import time
from datetime import timedelta
from pathlib import Path

from coa_core.commands.terminal import one_line, print_block
from coa_core.distill.teacher.solver import named
from coa_core.models.remote.endpoint import Endpoint
from coa_core.report.tables import aligned
from coa_core.rollouts.episode import Usage
from coa_core.synthesis.maker import DRAFTS_A_TASK, TaskMaker, open_maker
from coa_core.synthesis.settings import SynthesisParams
from coa_core.system.errors import UserError


async def try_synthesis(params: SynthesisParams, count: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        async with open_maker(params, Path(folder), timed=True) as maker:
            started = time.monotonic()
            await maker.make(count)
            seconds = time.monotonic() - started
    if not maker.drafts:
        raise UserError("No task can be made: the tables have no rows, or the documents no text.")
    for number, draft in enumerate(maker.drafts, 1):
        task = draft.task
        print(f"\n{number} · {one_line(task.group, 120)} · {task.difficulty}")
        print_block("question", task.question)
        print_block("answer", task.answers[0])
        print_block("=> verdict", ": ".join(filter(None, [draft.verdict, draft.second_answer])))
    print(f"\n{estimate(maker, seconds)}")


def estimate(maker: TaskMaker, seconds: float) -> str:
    params, tried, kept = maker.params, len(maker.drafts), len(maker.kept)
    factor = params.synthesize.tasks * min(1 / kept if kept else 1e9, DRAFTS_A_TASK / tried)
    teacher = named(params.teacher).model
    costs = (
        _money(params.synthesize.model or teacher, maker.writing),
        _money(teacher, maker.checking),
    )
    tokens = maker.writing.tokens + maker.checking.tokens
    rows = [["", "drafts", "tasks", "tokens", "money", "time"]]
    for name, times in (("this try", 1.0), ("synthesize", factor)):
        counts = (f"{times * figure:,.0f}" for figure in (tried, kept, tokens))
        money = "unknown" if None in costs else f"{times * sum(filter(None, costs)):,.2f}"
        rows.append([name, *counts, money, str(timedelta(seconds=round(times * seconds)))])
    return (
        f"Of {tried} drafts, {kept} would be kept. Their questions are model-labelled.\n\n"
        f"{aligned(rows)}\n\nThese figures are rough, and the stage is faster, since its batches "
        "are full. They include the teacher's runs, which `generate` reuses. A reply that came "
        "from the cache took no time here. For a shorter run, lower synthesize.tasks."
    )


def _money(model: str | Endpoint, usage: Usage) -> float | None:
    if isinstance(model, str):
        return 0.0
    return model.price.of(usage.prompt_tokens, usage.generated_tokens) if model.price else None
