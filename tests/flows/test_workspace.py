import shutil
import threading

import pytest

from coa_core.commands.check import check
from coa_core.params import read_params
from coa_core.system.errors import UserError
from flows.workspace import held
from tests.graph import ROOT


@pytest.fixture
def folder(tmp_path):
    for name in ("params.yaml", "dvc.yaml"):
        shutil.copy(ROOT / name, tmp_path)
    return tmp_path


def untouched(folder):
    return (folder / "params.yaml").read_bytes() == (ROOT / "params.yaml").read_bytes()


def test_overrides_last_for_one_run(folder):
    with held(folder, {"rl.steps": 9, "student": "a: b; $(c)"}, print):
        params = read_params(folder / "params.yaml")
    assert (params["rl"].rl.steps, params["sft"].student) == (9, "a: b; $(c)")
    assert untouched(folder)


@pytest.mark.parametrize(
    ("key", "message"), [("rl.stepz", "did you mean steps"), ("seed.a", "seed is not a section")]
)
def test_a_bad_override_is_named_and_changes_nothing(folder, key, message):
    with pytest.raises(UserError, match=message), held(folder, {key: 1}, print):
        pass
    assert untouched(folder)


def test_the_overrides_of_a_killed_run_do_not_reach_the_next(folder, tmp_path_factory, monkeypatch):
    with held(folder, {"seed": 5}, print):  # A copy made now is what a kill would leave.
        folder = shutil.copytree(folder, tmp_path_factory.mktemp("killed") / "copy")
    monkeypatch.chdir(folder)
    with pytest.raises(UserError, match="still holds the overrides"):
        check()
    with held(folder, {}, print):
        assert untouched(folder)
    with held(folder, {"seed": 5}, print):
        check()


def test_an_edit_during_a_run_is_kept_and_so_is_what_was_there_before(folder):
    with held(folder, {"seed": 5}, print), (folder / "params.yaml").open("a") as file:
        file.write("# mine\n")
    assert "# mine" in (folder / "params.yaml").read_text()
    assert (folder / "params.before.yaml").read_bytes() == (ROOT / "params.yaml").read_bytes()


def test_a_second_run_waits_for_the_first(folder):
    waiting, seeds = threading.Event(), []

    def second():
        with held(folder, {}, lambda _: waiting.set()):
            seeds.append(read_params(folder / "params.yaml")["sft"].seed)

    with held(folder, {"seed": 5}, print):
        (thread := threading.Thread(target=second)).start()
        assert waiting.wait(30)
    thread.join()
    assert seeds == [0]
