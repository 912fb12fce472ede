"""How the runner orders, keeps and repeats work."""

import asyncio
import sqlite3
from collections import Counter
from contextlib import closing

import polars as pl
import pytest

from coa_core.evaluation import runner
from coa_core.evaluation.journal import Journal, finished_rows
from coa_core.evaluation.runner import EvalJob, EvalRunner
from coa_core.net.http import HttpError
from coa_core.rollouts.attempt import Attempt
from coa_core.rollouts.outages import OutageWatch
from coa_core.system.errors import Outage
from coa_core.system.progress import count_work, progress
from coa_core.types import Grade, Task

pytestmark = pytest.mark.usefixtures("waits")
both_ways = pytest.mark.parametrize("batched", [False, True])


async def right(task, response):
    return Grade(True)


class Solver:
    """Calls `behave(task number, calls so far)`, which may raise or wait."""

    def __init__(self, behave=None):
        self.behave, self.asked = behave, Counter()

    async def __call__(self, problem):
        self.asked[number := int(problem.id[1:])] += 1
        calls = self.asked.total()
        await asyncio.sleep(0)
        if self.behave:
            await self.behave(number, calls)
        return Attempt("a")


async def run(folder, solver, tasks=200, batched=False, share=0.05, grader=right, part=50):
    journal = Journal(folder, part, lambda: None, lambda: batched)
    job = EvalJob(solver, [Task(f"t{n}", "q", ("a",), "text", "d") for n in range(tasks)])
    (rows,) = await EvalRunner(grader, share, 16, journal).run("work", [job])
    assert list(rows["id"]) == [task.id for task in job.tasks]
    return rows


@both_ways
@pytest.mark.parametrize("failures", [8, 150])  # under the limit, and far over it
async def test_tasks_that_a_passing_outage_lost_are_all_made_up(
    tmp_path, caplog, batched, failures
):
    async def outage(number, calls):
        if 30 < calls <= 30 + failures:
            raise Outage("down")

    rows = await run(tmp_path, solver := Solver(outage), batched=batched)
    assert set(rows["outcome"]) == {"right"} and not caplog.text
    assert solver.asked.total() == 200 + failures


@both_ways
async def test_refusals_that_finish_first_stop_no_run_and_are_named(tmp_path, caplog, batched):
    async def refusing(number, calls):
        if number < 8:
            raise Outage("filtered \x1b[2J")
        await asyncio.sleep(0)

    for _ in range(2):
        caplog.clear()
        rows = await run(tmp_path, solver := Solver(refusing), batched=batched)
        assert list(rows["outcome"]) == ["outage"] * 8 + ["right"] * 192
        assert "8 of 200 tasks are still missing" in caplog.text
        assert "t0, t1, t2, t3, t4, t5, t6, t7: filtered  [2J" in caplog.text
    assert solver.asked == dict.fromkeys(range(8), 1)


@pytest.mark.parametrize(("transient", "tries"), [(True, 7), (False, 2)])
async def test_at_the_end_only_a_fault_that_may_pass_is_waited_for(tmp_path, transient, tries):
    async def last(number, calls):
        if number == 199:
            raise HttpError("down", transient=transient)

    await run(tmp_path, solver := Solver(last))
    assert solver.asked[199] == tries


async def test_too_many_losses_stop_the_stage_and_a_higher_limit_repeats_nothing_else(tmp_path):
    async def tenth(number, calls):
        if number % 10 == 0:
            raise Outage("filtered")

    with pytest.raises(Outage, match=r"20 of 200 .*\n  t0, t10, .* and 10 more: filtered"):
        await run(tmp_path, Solver(tenth))
    await run(tmp_path, solver := Solver(tenth), share=0.1)
    assert set(solver.asked) == set(range(0, 200, 10))


@pytest.mark.parametrize("good", [0, 30])
async def test_a_service_that_stays_down_stops_the_stage_early(tmp_path, monkeypatch, good):
    async def down(number, calls):
        if number >= good:
            raise Outage("down")

    # One that has never worked is not waited for.
    monkeypatch.setattr(runner, "_PATIENCE_S", 0 if good else 10**6)
    with pytest.raises(Outage, match="down"):
        await run(tmp_path, solver := Solver(down), tasks=2000)
    assert len(solver.asked) < good + 40
    assert set((await run(tmp_path, solver := Solver()))["outcome"]) == {"right"}
    assert set(solver.asked) == set(range(good, 200))


async def test_an_ungraded_answer_is_graded_again_but_not_solved_again(tmp_path):
    verdicts = iter([Grade(None, "the judge is down"), Grade(False)])

    async def judge(task, response):
        return next(verdicts)

    rows = await run(tmp_path, solver := Solver(), tasks=1, grader=judge)
    assert (rows["outcome", "transcript"].row(0), solver.asked.total()) == (("wrong", ""), 1)


async def test_without_local_batches_no_task_waits_for_a_slow_one(tmp_path):
    last_began = asyncio.Event()

    async def slow_first(number, calls):
        if number == 199:
            last_began.set()
        elif number == 0:
            await last_began.wait()

    assert len(await asyncio.wait_for(run(tmp_path, Solver(slow_first)), 60)) == 200


@pytest.mark.parametrize(("batched", "kept"), [(False, 70), (True, 50)])
async def test_rows_can_be_read_at_once_but_a_local_batch_resumes_whole(tmp_path, batched, kept):
    async def crash(number, calls):
        if number >= 70:
            raise RuntimeError

    with pytest.raises(RuntimeError):
        await run(tmp_path / "key", Solver(crash), batched=batched, part=50 if batched else 200)
    so_far = len(pl.concat(finished_rows(tmp_path)))
    await run(tmp_path / "key", solver := Solver(), batched=batched, part=7)
    assert so_far == 70 and set(solver.asked) == set(range(kept, 200))
    assert len(pl.concat(finished_rows(tmp_path))) == 200


async def test_a_damaged_row_is_named_and_done_again(tmp_path, caplog):
    first = await run(tmp_path, Solver())
    with closing(sqlite3.connect(tmp_path / "rows.sqlite")) as db, db:
        value = bytearray(db.execute("SELECT value FROM entries WHERE rowid = 5").fetchone()[0])
        value[len(value) // 2] ^= 1
        db.execute("UPDATE entries SET value = ? WHERE rowid = 5", (value,))
    assert (await run(tmp_path, solver := Solver())).equals(first)
    assert solver.asked.total() == 1 and "is damaged" in caplog.text


def test_early_bad_luck_does_not_stop_training_but_a_real_outage_does():
    watch = OutageWatch(0.05)
    for number in range(500):
        watch.record("filtered" if number < 3 or number % 30 == 0 else None)
    watch.check()
    watch = OutageWatch(0.05)
    with pytest.raises(Outage, match="20 of 20"):
        watch.survivors([Outage("down")] * 500)


def test_progress_moves_before_any_task_has_finished(capsys):
    with progress("teacher", 100) as bar:
        bar.mininterval = 0
        count_work(calls=1, tokens=1200)
        assert "0/100" in (shown := capsys.readouterr().err) and "1 calls, 1,200 tokens" in shown
