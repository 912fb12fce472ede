"""Params and workspaces of earlier versions. `record.py` makes the files of a release."""

import json
import shutil
import subprocess
import tarfile
from contextlib import chdir

import polars as pl
import pytest

from coa_core import __version__
from coa_core.api import open_assistant
from coa_core.commands.settings import write_settings
from coa_core.commands.upgrade import _without_removed_keys, upgrade
from coa_core.data.tables import read_table
from coa_core.params import read_params
from coa_core.stages import STAGES
from tests.graph import ROOT
from tests.releases.record import interface
from tests.tiny_pipeline import run_here
from tests.workspace import metrics, repro, run

RELEASES = ROOT / "tests" / "releases"
OLD = RELEASES / "0.1.0"
SPLITS = ("test", "dev", "sft", "rl", "comas")


def test_the_params_of_0_1_are_valid():
    assert read_params(OLD / "params.yaml")["comas"].comas.reward == "peer"


@pytest.mark.slow
def test_a_workspace_of_0_1_is_refused_until_it_is_upgraded_and_keeps_its_files(tmp_path):
    run(tmp_path, "coa_core", "init", ".")
    shutil.rmtree(tmp_path / "plugins")
    shutil.copy(OLD / "params.yaml", tmp_path)
    shutil.copy(OLD / "graph.yaml", tmp_path / "dvc.yaml")
    (tmp_path / "coa.version").write_text("0.1.0\n")
    assert "coa upgrade" in run(tmp_path, "coa_core", "stage", "prepare", status=2).stderr
    with chdir(tmp_path):
        upgrade()
        upgrade()
    assert [path.read_text() for path in tmp_path.glob("dvc.before-*")] == [
        (OLD / "graph.yaml").read_text()
    ]
    assert (tmp_path / "params.yaml").read_text() == (OLD / "params.yaml").read_text()
    assert (tmp_path / "coa.version").read_text().strip() == __version__
    assert set(json.loads(run(tmp_path, "dvc", "status", "--json").stdout)) == {"settings", *STAGES}
    assert repro(tmp_path, "prepare") == ["settings", "prepare"]


@pytest.fixture
def released(tmp_path):
    """A workspace that 0.2.0 ran to the end, with a plug-in of each kind."""
    with tarfile.open(RELEASES / "0.2.0" / "workspace.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    subprocess.run(["git", "init", "--quiet"], cwd=tmp_path, check=True)
    return tmp_path


def stored(folder):
    files = [*folder.glob("artifacts/**/*"), *folder.glob("metrics/*"), *folder.glob("plugins/*")]
    return {file: file.read_bytes() for file in files if file.is_file()}


def test_every_name_flag_and_key_of_0_2_is_still_offered():
    assert set((RELEASES / "0.2.0" / "interface.txt").read_text().splitlines()) <= interface()


def test_every_table_of_0_2_opens_whole(released):
    tables = list(released.glob("artifacts/**/*.parquet"))
    assert len(tables) == 21
    for table in tables:
        raw = pl.read_parquet(table)
        assert read_table(table).select(raw.columns).equals(raw)


@pytest.mark.parametrize(
    "model", ["sft", "rl", "comas", "exported", "artifacts/xmas_design/teams/second_opinion.json"]
)
async def test_the_models_and_teams_of_0_2_answer(released, model):
    with chdir(released):
        (released / "params.yaml").write_text(_without_removed_keys())
        async with open_assistant(model) as assistant:
            assert (await assistant.ask("Who lives in house 3?")).generated_tokens


@pytest.mark.slow
def test_a_workspace_of_0_2_can_keep_all_that_it_made(released):
    before = stored(released)
    said = run(released, "coa_core", "upgrade").stdout
    assert all(stage in said for stage in STAGES) and "coa upgrade --keep" in said
    assert "No stage has to run again" in run(released, "coa_core", "upgrade", "--keep").stdout
    assert repro(released) == ["settings"] and before.items() <= stored(released).items()


@pytest.mark.slow
def test_each_stage_runs_on_what_0_2_made_with_its_plug_ins_and_its_splits(released):
    def splits():
        tables = (read_table(released / f"artifacts/prepare/{name}.parquet") for name in SPLITS)
        return [sorted(table["question"]) for table in tables]

    before = splits()
    with chdir(released):
        upgrade()
        write_settings()
    for stage in reversed(STAGES):  # so that every input is still that of 0.2.0
        run_here(released, stage)
    assert splits() == before
    assert "second_opinion" in metrics(released, "xmas_design")
    assert metrics(released, "generate")["imported"] == 2
