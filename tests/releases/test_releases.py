"""Params and workspaces of earlier versions. `record.py` makes the files of a release."""

import re
import shutil
import subprocess
import tarfile
from contextlib import chdir

import polars as pl
import pytest

from coa_core.api import open_assistant
from coa_core.commands.stage import settings as write_settings
from coa_core.commands.workspace import upgrade
from coa_core.data.tables import read_table
from coa_core.distill.teacher.solver import Teacher
from coa_core.params import read_params
from coa_core.stages import STAGES
from tests.graph import ROOT
from tests.releases.record import hosted_replies
from tests.tiny_pipeline import run_here
from tests.workspace import metrics, repro, run

RELEASES = ROOT / "tests" / "releases"
OLD = RELEASES / "0.1.0"
SPLITS = ("test", "dev", "sft", "rl", "comas")


def test_the_params_of_0_1_are_valid():
    assert read_params(OLD / "params.yaml")["comas"].comas.learners


@pytest.mark.slow
def test_a_workspace_of_0_1_gets_the_graph_and_keeps_its_files(tmp_path):
    run(tmp_path, "coa_core", "init", ".")
    shutil.rmtree(tmp_path / "plugins")
    shutil.copy(OLD / "params.yaml", tmp_path)
    shutil.copy(OLD / "graph.yaml", tmp_path / "dvc.yaml")
    (tmp_path / "coa.version").write_text("0.1.0\n")
    with chdir(tmp_path):
        upgrade()
        upgrade()
    earlier = [path.read_text() for path in tmp_path.glob("dvc.before-*")]
    assert earlier == [(OLD / "graph.yaml").read_text()]
    assert (tmp_path / "params.yaml").read_text() == (OLD / "params.yaml").read_text()
    assert (tmp_path / "dvc.yaml").read_text() == (ROOT / "dvc.yaml").read_text()
    assert repro(tmp_path, "prepare") == ["settings", "synthesize", "prepare"]


@pytest.fixture(params=["0.2.0", "0.3.0"])
def released(tmp_path, request):
    """A workspace that the release ran to the end, with a plug-in of each kind."""
    with tarfile.open(RELEASES / request.param / "workspace.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    subprocess.run(["git", "init", "--quiet"], cwd=tmp_path, check=True)
    return tmp_path


of_0_3 = pytest.mark.parametrize("released", ["0.3.0"], indirect=True)


def stored(folder):
    files = [*folder.glob("artifacts/**/*"), *folder.glob("metrics/*"), *folder.glob("plugins/*")]
    return {f: f.read_bytes() for f in files if f.is_file() and f.parent.name != "settings"}


def test_every_table_opens_whole(released):
    tables = list(released.glob("artifacts/**/*.parquet"))
    assert len(tables) >= 21
    for table in tables:
        raw = pl.read_parquet(table)
        assert read_table(table).select(raw.columns).equals(raw)


@pytest.mark.parametrize(
    "model", ["sft", "rl", "comas", "exported", "artifacts/xmas_design/teams/second_opinion.json"]
)
async def test_the_models_and_teams_answer(released, model):
    with chdir(released):
        lines = (released / "params.yaml").read_text().splitlines(keepends=True)
        kept = (
            x for x in lines if not re.search("skip_certain|teach_judge|judge_runs|selectors", x)
        )
        (released / "params.yaml").write_text("".join(kept))
        async with open_assistant(model) as assistant:
            assert (await assistant.ask("Who lives in house 3?")).generated_tokens


@pytest.mark.slow
def test_each_stage_runs_on_what_a_release_made_with_its_plug_ins_and_its_splits(released):
    def splits():
        tables = (read_table(released / f"artifacts/prepare/{name}.parquet") for name in SPLITS)
        return [sorted(table["question"]) for table in tables]

    before = splits()
    with chdir(released):
        upgrade()
        write_settings()
    for stage in reversed(STAGES):  # so that every input is still that of the release
        run_here(released, stage)
    assert splits() == before
    assert "second_opinion" in metrics(released, "xmas_design")
    assert metrics(released, "generate")["imported"] == 2


@pytest.mark.slow
def test_the_command_that_upgrade_prints_keeps_the_trained_models(released):
    before = stored(released)
    said = run(released, "coa_core", "upgrade").stdout
    for command in re.search("dvc repro synthesize.*", said)[0].split(" && "):
        run(released, *command.split())
    assert repro(released, "comas_audit") == ["settings"]
    assert before.items() <= stored(released).items()


@pytest.mark.slow
@of_0_3
def test_a_workspace_that_is_not_upgraded_is_refused_and_loses_nothing(released):
    with (released / "plugins" / "rewards.py").open("a") as file:
        file.write("# This makes rl stale.\n")
    before = stored(released)
    assert "coa upgrade" in run(released, "dvc", "repro", status=255).stderr
    assert stored(released) == before


@of_0_3
async def test_paid_replies_are_found_again(released):
    with chdir(released):
        assert await hosted_replies("http://127.0.0.1:9") == ["yes", "yes"]


@pytest.mark.slow
@of_0_3
def test_no_run_of_the_teacher_is_made_again(released, monkeypatch):
    table = released / "artifacts/generate/trajectories.parquet"
    before = read_table(table)["question", "blocks"]
    with chdir(released):
        upgrade()
    monkeypatch.delattr(Teacher, "open")
    run_here(released, "generate")
    assert read_table(table)["question", "blocks"].equals(before) and len(before) > 2
