"""Params and workspaces of earlier versions."""

import json
import shutil
from contextlib import chdir

import pytest

from coa_core import __version__
from coa_core.commands.upgrade import upgrade
from coa_core.params import read_params
from coa_core.stages import STAGES
from tests.graph import ROOT
from tests.tiny_pipeline import run_here
from tests.workspace import metrics, repro, run

OLD = ROOT / "tests" / "releases" / "0.1.0"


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


@pytest.mark.slow
def test_the_graph_of_0_1_has_no_audit_and_still_chooses_on_dev(trained, tmp_path):
    copy = shutil.copytree(trained, tmp_path / "copy")
    shutil.copy(OLD / "graph.yaml", copy / "dvc.yaml")
    shutil.rmtree(copy / "artifacts/comas_audit")
    (copy / "metrics/comas_audit.json").unlink()
    run_here(copy, "evaluate")
    assert list(copy.glob(".coa/resume/evaluate/*/agent0, agent1 0.parquet"))
    assert metrics(copy, "evaluate") == metrics(trained, "evaluate")
    run_here(copy, "report")
    assert "chosen on dev" in (copy / "reports/index.html").read_text()
