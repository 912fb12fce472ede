import multiprocessing
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from coa_core.commands import stage as command
from coa_core.evaluation.runner import EvalRunner
from coa_core.system.errors import UserError
from coa_core.training.learner.learner import Learner
from coa_core.training.validation import Validation
from tests.tiny_pipeline import outputs, run_here
from tests.workspace import edit, metrics, processes_in, start, wait_until

pytestmark = pytest.mark.slow
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["coa_core.training.rl", "coa_core.runtime.eval_runner"])


@pytest.fixture
def copy(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "copy")


def kill(folder, stage, after):
    process = FORKS.Process(target=run_here, args=(folder, stage, after))
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    shutil.rmtree(folder / "artifacts" / stage)  # as DVC does before it runs a stage


def counting(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *a, **k: calls.append(1) or original(*a, **k))
    return calls


@pytest.mark.parametrize(
    ("stage", "after"), [("sft", 3), ("sft", 4), ("rl", 1), ("rl", 2), ("comas", 3)]
)  # An epoch of sft is 3 steps, and the audit of comas counts as 2.
def test_o7_training_after_kill_9_equals_an_unbroken_run(trained, copy, monkeypatch, stage, after):
    kill(copy, stage, after)
    updates = counting(monkeypatch, Learner, "update")
    run_here(copy, stage)
    assert 0 < len(updates) < metrics(trained, stage)["updates"]
    assert outputs(copy, stage) == outputs(trained, stage)


@pytest.mark.parametrize(
    ("stage", "rows"), [("generate", 6), ("evaluate", 18), ("xmas_bench", 16), ("xmas_design", 28)]
)
def test_rows_after_kill_9_equal_an_unbroken_run(trained, copy, monkeypatch, stage, rows):
    kill(copy, stage, 2)
    attempts = counting(monkeypatch, EvalRunner, "_attempt")
    run_here(copy, stage)
    assert 0 < len(attempts) <= rows - 3
    assert outputs(copy, stage) == outputs(trained, stage)


def test_a_damaged_checkpoint_is_named_and_the_one_before_serves(
    trained, copy, monkeypatch, caplog
):
    kill(copy, "sft", 2)
    newest = max(copy.glob(".coa/resume/sft/*/step-*/*.pt"))
    content = bytearray(newest.read_bytes())
    content[len(content) // 2] ^= 1
    newest.write_bytes(content)
    updates = counting(monkeypatch, Learner, "update")
    run_here(copy, "sft")
    assert "is damaged" in caplog.text
    assert len(updates) == 5
    assert outputs(copy, "sft") == outputs(trained, "sft")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_a_clear_error_and_loses_nothing_earlier(trained, copy, caplog):
    kill(copy, "sft", 2)
    (saved,) = copy.glob(".coa/resume/sft/*")
    (saved / "step-00000003").mkdir()
    (saved / "step-00000003" / "learner0-shard0.pt.partial").symlink_to("/dev/full")
    with pytest.raises(UserError, match=r"disk .* is full"), command._explaining_a_full_disk():
        run_here(copy, "sft")
    caplog.clear()
    run_here(copy, "sft")
    assert "resumes after step 2" in caplog.text
    assert outputs(copy, "sft") == outputs(trained, "sft")


def test_execution_settings_leave_a_checkpoint_in_use(trained, copy, caplog):
    kill(copy, "rl", 2)
    changes = {"max_outage_share": 0.9, "hardware.device": "cpu", "sampler.rows_per_checkpoint": 9}
    edit(copy, changes | {"sampler.vllm.urls": {"m": ["http://127.0.0.1:1"]}})
    run_here(copy, "rl")
    assert "rl resumes after step 2 of 3" in caplog.text
    assert outputs(copy, "rl") == outputs(trained, "rl")


def test_pass_rates_saved_in_parts_of_another_size_stay_with_their_tasks(copy):
    edit(copy, {"rl.steps": 1, "rl.selection.with_policy.samples": 1})
    run_here(copy, "rl")
    before = outputs(copy, "rl")
    edit(copy, {"sampler.rows_per_checkpoint": 3})
    run_here(copy, "rl")
    assert outputs(copy, "rl") == before


@pytest.mark.parametrize(("stage", "first", "then"), [("rl", 2, 3), ("comas", 1, 2)])
def test_more_steps_go_on_from_the_finished_run(trained, copy, monkeypatch, stage, first, then):
    edit(copy, {f"{stage}.steps": first, "run.checkpoint_seconds": 10**6})
    run_here(copy, stage)
    earlier = metrics(copy, stage)["updates"]
    shutil.rmtree(copy / "artifacts" / stage)
    edit(copy, {f"{stage}.steps": then})
    updates = counting(monkeypatch, Learner, "update")
    run_here(copy, stage)
    assert 0 < len(updates) == metrics(trained, stage)["updates"] - earlier
    assert outputs(copy, stage) == outputs(trained, stage)


def test_steps_lowered_to_a_checkpoint_end_the_run_there_with_a_check_on_dev(copy, monkeypatch):
    edit(copy, {"rl.validation": {"every": 2}})
    kill(copy, "rl", 1)
    edit(copy, {"rl.steps": 1})
    updates, checks = (
        counting(monkeypatch, *each) for each in [(Learner, "update"), (Validation, "_check")]
    )
    run_here(copy, "rl")
    assert (updates, checks) == ([], [1])
    assert pl.read_parquet(copy / "artifacts/rl/episodes.parquet")["step"].max() == 1


def test_no_stage_outlives_its_dvc(copy):
    edit(copy, {"sft.epochs": 10**4})
    with start(copy, "dvc", "repro", "--single-item", "sft", env={"SHELL": "/bin/sh"}) as dvc:
        try:
            wait_until(lambda: list(copy.glob(".coa/resume/sft/*/*/curve.json")))
        finally:
            dvc.kill()
    wait_until(lambda: not processes_in(copy))
    assert not (copy / "artifacts" / "sft" / "models.json").exists()


def test_memory_stays_flat_with_ten_times_the_rows(copy):
    def peak_mb(rows):
        arguments = [sys.executable, "-m", "tests.stages.many_rows", str(copy), str(rows)]
        return int(subprocess.run(arguments, check=True, stdout=subprocess.PIPE).stdout)

    assert peak_mb(10_000) < peak_mb(1_000) + 100  # the larger table is 200 MB
