"""Which earlier run a stage goes on from, and what it says when there is none."""

import hashlib
import json
import os
import shutil
from pathlib import Path

import pytest

from coa_core.params import read_params
from coa_core.runtime.fingerprint import Fingerprint
from coa_core.runtime.resume import drop_recorded, mark_finished, resume_folder
from tests.graph import ROOT
from tests.workspace import edit

HERE = Path()


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "params.yaml", tmp_path)
    write("dvc.yaml", "stages: {rl: {deps: [artifacts/sft, artifacts/settings/rl.json]}}")
    write("model/config.json")
    edit(HERE, {"student": "model", "rl.steps": 8})


def write(path, text=""):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def start(stage="rl", forced=False):
    drop_recorded()
    return resume_folder(stage, Fingerprint.of(read_params()[stage]), forced)


def run(*steps, stage="rl"):
    folder = start(stage)
    for step in steps:
        write(folder / f"step-{step:08}" / "state.json")
    return folder


def finish(folder, locked="{}"):
    stage = folder.parent.name
    write(f"metrics/{stage}.json", "{}")
    mark_finished(folder)
    outs = [{"md5": hashlib.md5(locked.encode()).hexdigest()}]
    write("dvc.lock", json.dumps({"stages": {stage: {"outs": outs}}}))
    os.utime("dvc.lock", (2**32, 2**32))


def steps_in(folder):
    return sorted(int(path.name[5:]) for path in folder.glob("step-*"))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda: edit(HERE, {"rl.group_size": 6}), "rl.group_size was 4 and is now 6"),
        (lambda: edit(HERE, {"rl.steps": 4}), "rl.steps was 8 and is now 4"),
        (lambda: edit(HERE, {"judge": "sk-secret"}), "judge has changed"),
        (lambda: write("artifacts/sft/models.json"), "artifacts/sft has changed"),
        (lambda: write("model/config.json", "{}"), "model has changed"),
    ],
)
def test_a_checkpoint_that_cannot_serve_is_explained_and_kept(change, reason, caplog):
    first = run(5)
    change()
    assert steps_in(start()) == []
    assert f"Its checkpoint after step 5 cannot be used, because {reason}." in caplog.text
    assert steps_in(first) == [5]


def test_undoing_an_edit_finds_the_checkpoint_again():
    run(5)
    edit(HERE, {"rl.group_size": 6})
    run(1)
    edit(HERE, {"rl.group_size": 4, "sft.epochs": 9, "run.traces": 0, "sampler.max_batch": 2})
    write("artifacts/settings/rl.json", "rewritten")
    os.utime("model/config.json", (1, 1))
    assert steps_in(start()) == [5]


def test_a_checkpoint_of_an_earlier_version_is_explained(caplog):
    write(".coa/resume/rl/0123/step-00000003/curve.json")
    start()
    assert "an earlier version made it" in caplog.text


def test_a_recorded_run_keeps_its_last_step_for_more_steps_and_a_forced_one_starts_anew(caplog):
    finish(run(7, 8))
    edit(HERE, {"rl.steps": 16})
    assert steps_in(start()) == [8]
    assert steps_in(start()) == [8]  # it was interrupted before its next checkpoint
    finish(run(16))
    assert steps_in(start()) == []
    assert caplog.text == ""


def test_after_a_finished_run_only_an_edit_with_more_steps_needs_explaining(caplog):
    finish(run(8))
    edit(HERE, {"rl.group_size": 6})
    start()
    assert caplog.text == ""
    edit(HERE, {"rl.steps": 16})
    start()
    assert "because rl.group_size was 4 and is now 6; rl.steps was 8 and is now 16" in caplog.text


def test_checkpoints_stay_until_dvc_has_recorded_this_very_run():
    folder = run(5, 6, stage="sft")
    finish(folder, locked="the metrics of an earlier run")
    drop_recorded()
    assert steps_in(folder) == [5, 6]
    finish(folder)
    os.utime("dvc.lock", (1, 1))
    drop_recorded()
    assert steps_in(folder) == [5, 6]
    finish(folder)
    drop_recorded()
    assert not folder.exists()


def test_a_recorded_run_drops_the_runs_before_it_and_none_after_it():
    def with_groups_of(size):
        edit(HERE, {"rl.group_size": size})
        return run(1)

    folders = [with_groups_of(size) for size in (2, 3, 4)]
    finish(folders[1])
    os.utime(folders[2] / "fingerprint.json", (2**31, 2**31))
    drop_recorded()
    assert [folder.exists() for folder in folders] == [False, True, True]


def test_an_experiment_leaves_the_main_runs_checkpoint_and_may_go_on_from_it(monkeypatch):
    finish(main := run(8))
    monkeypatch.setenv("DVC_EXP_NAME", "trial")
    edit(HERE, {"rl.steps": 16})
    assert steps_in(start()) == [8]
    finish(run(16))
    edit(HERE, {"rl.group_size": 6})
    finish(run(16))
    monkeypatch.delenv("DVC_EXP_NAME")
    drop_recorded()
    assert steps_in(main) == [8]


def test_a_forced_run_starts_anew_and_then_goes_on_from_its_own_checkpoint():
    run(5)
    assert steps_in(start(forced=True)) == []
    run(1)
    assert steps_in(start(forced=True)) == steps_in(start()) == [1]
