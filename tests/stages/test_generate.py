"""`generate` keeps each run of the teacher by what defines it."""

import asyncio
import shutil
from contextlib import chdir
from dataclasses import replace

import polars as pl
import pytest

from coa_core.data.tables import write_tasks
from coa_core.distill.teacher.solver import Teacher
from coa_core.models.settings import INT8
from coa_core.rollouts.attempt import Attempt
from coa_core.rollouts.tags import Block
from coa_core.runtime.eval_runner import open_graded
from coa_core.stages import generate
from coa_core.system.errors import Outage
from coa_core.tools.search import build_index
from coa_core.types import Passage, Task
from tests.tiny import save_model
from tests.tiny_pipeline import make_workspace, run_here
from tests.workspace import edit, metrics

pytestmark = pytest.mark.slow
TASKS = [Task(f"t{n}", f"q{n}", ("yes",), "text", "lookup") for n in range(25)]
REMOTE = {"url": "http://127.0.0.1:9/v1", "model": "m", "name": "mine"}  # never called


@pytest.fixture(scope="module")
def prepared(tiny, tmp_path_factory):
    folder = make_workspace(tmp_path_factory.mktemp("prepared"), tiny())
    run_here(folder, "prepare")
    return folder


@pytest.fixture
def folder(prepared, tmp_path):
    return shutil.copytree(prepared, tmp_path / "copy")


@pytest.fixture
def rerun(folder, monkeypatch):
    """Runs the stage, and gives the runs that the teacher made. It is right on even questions."""
    made = []

    async def solve(self, problem, attempt=0):
        if problem.question == "crash":
            await asyncio.sleep(0.2)
            raise ValueError("crash")
        made.append((number := int(problem.question[1:]), attempt))
        if number == 24:
            raise Outage("filtered")
        blocks = [Block("double_check", f"Score: {1 if number % 2 else 4}")]
        answer = f"<answer>{'no' if number % 2 else 'yes'}</answer>"
        return Attempt(answer, blocks=blocks, fallbacks=["verifier"] * (number == 0))

    def run(tasks, changes=(), folder=folder):
        made.clear()
        shutil.rmtree(folder / ".coa/resume", ignore_errors=True)  # so only the cache helps
        edit(folder, dict(changes))
        write_tasks(tasks, folder / "artifacts/prepare/sft.parquet")
        run_here(folder, "generate")
        return sorted(made)

    monkeypatch.setattr(Teacher, "__call__", solve)
    return run


def test_more_tasks_or_attempts_run_only_what_is_new(folder, rerun):
    assert rerun(TASKS[:2]) == [(0, 0), (1, 0)]
    moved = [replace(task, id=f"row {n}") for n, task in enumerate([TASKS[2], *TASKS[:2]])]
    execution = {"sampler.max_batch": 3, "sampler.rows_per_checkpoint": 1, "max_outage_share": 1}
    assert rerun(moved, execution) == [(2, 0)]
    assert rerun(moved, {"generate.attempts": 2}) == [(1, 1)]
    table = pl.read_parquet(folder / "artifacts/generate/trajectories.parquet")
    assert table["id", "question", "attempt"].rows() == [
        *[("row 0", "q2", 0), ("row 1", "q0", 0), ("row 2", "q1", 0), ("row 2", "q1", 1)]
    ]
    found = metrics(folder, "generate")
    assert (found["runs"], found["solved"], found["unreadable"]) == (4, 2, {"verifier": 1})
    assert (found["double_check_auroc"]["n"], found["double_check_auroc"]["auroc"]) == (3, 1)


def test_a_corrected_answer_is_graded_anew_and_repeats_no_run(folder, rerun):
    rerun(TASKS[:2])
    assert not rerun([replace(task, answers=("no",)) for task in TASKS[:2]])
    table = pl.read_parquet(folder / "artifacts/generate/trajectories.parquet")
    assert list(table["outcome"]) == ["wrong", "right"]


def test_a_teacher_whose_runs_are_all_kept_is_not_loaded(rerun, monkeypatch):
    rerun(TASKS[:2])
    monkeypatch.delattr(Teacher, "open")
    assert not rerun(TASKS[:2])


def test_finished_runs_survive_a_crash_and_a_move_with_the_model(folder, rerun):
    with pytest.raises(ValueError, match="crash"):
        crash = replace(TASKS[3], question="crash")
        rerun([*TASKS[:3], crash], {"teacher.model": save_model(folder / "teacher") + INT8})
    with chdir(folder):
        assert set(pl.concat(generate.finished_runs())["id"]) == {"t0", "t1", "t2"}
    moved = folder.rename(folder.with_name("moved"))
    assert rerun(TASKS[:4], {"teacher.model": f"{moved}/teacher{INT8}"}, moved) == [(3, 0)]


def test_a_run_is_not_reused_once_anything_that_defines_it_changes(folder, rerun):
    one, index = TASKS[:1], folder / "artifacts/prepare/index"
    build_index([Passage("a", "b")], index)
    assert rerun(one, {"teacher.model": save_model(folder / "teacher")})
    build_index([Passage("a", "b")], index)
    assert not rerun(one)
    assert rerun(one, {"teacher.temperature": 0.3})
    save_model(folder / "teacher", seed=5)
    assert rerun(one)
    build_index([Passage("a", "c")], index)
    assert rerun(one)


def test_a_refused_task_stops_no_later_attempt_and_a_named_endpoint_may_move(folder, rerun):
    made = rerun(TASKS, {"teacher.model": REMOTE, "generate.attempts": 2, "max_outage_share": 0.05})
    assert (24, 1) not in made and metrics(folder, "generate")["outage"] == 1
    moved = {"teacher.model": REMOTE | {"url": "http://127.0.0.1:7/v1"}}
    assert set(rerun(TASKS, moved)) == {(24, 0), (0, 0)}  # the second had an unreadable reply


async def test_enough_tasks_are_under_way_for_an_endpoints_concurrency(folder):
    from coa_core.params import read_params

    edit(folder, {"teacher.model": REMOTE | {"concurrency": 256}})
    with chdir(folder):
        async with open_graded(read_params()["generate"], "torch", folder) as (_, runner):
            assert runner.at_once == 512 and not runner.journal.batched()
