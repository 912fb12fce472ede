"""Runs `generate` and `filter` on many long trajectories, and prints the peak memory in MB."""

import os
import resource
import sys
from contextlib import asynccontextmanager
from pathlib import Path
from types import SimpleNamespace

from coa_core.data.tables import count_rows, write_tasks
from coa_core.evaluation.journal import Journal
from coa_core.evaluation.runner import EvalRunner
from coa_core.rollouts.attempt import Attempt
from coa_core.rollouts.tags import Block
from coa_core.rollouts.toolbox import Toolbox
from coa_core.types import Grade, Task
from tests.tiny_pipeline import run_here


async def teacher(problem, attempt):
    tags = ("plan", "code", "observation", "reflection", "suggested_answer", "answer")
    blocks = [Block(tag, os.urandom(2000).hex()) for tag in tags]
    blocks.insert(-1, Block("double_check", "Every link is in the results. Score: 4"))
    return Attempt("a", blocks=blocks)


async def right(*_):
    return Grade(True)


@asynccontextmanager
async def open_graded(params, backend, saved):
    runtime = SimpleNamespace(tools=Toolbox([SimpleNamespace(tag="code", description="")]))
    yield runtime, EvalRunner(right, 0, 64, Journal(saved, 512, lambda: None))


if __name__ == "__main__":
    folder, rows = Path(sys.argv[1]), int(sys.argv[2])
    cached = SimpleNamespace(cached_teacher=lambda *_: teacher)
    sys.modules["coa_core.distill.teacher_runs"] = cached
    sys.modules["coa_core.runtime.eval_runner"] = SimpleNamespace(open_graded=open_graded)
    split = folder / "artifacts/prepare/sft.parquet"
    write_tasks([Task(f"{n:016}", f"q{n}", ("a",), "text", "lookup") for n in range(rows)], split)
    run_here(folder, "generate")
    run_here(folder, "filter")
    assert count_rows(folder / "artifacts/filter/kept.parquet") == rows
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
