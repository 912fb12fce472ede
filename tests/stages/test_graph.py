from functools import reduce
from operator import getitem
from pathlib import Path

import pytest

from coa_core.params import read_params
from coa_core.stages import STAGES
from coa_core.system.settings import result_settings
from tests.graph import ROOT, dvc_stages, imported_by

GRAPH = dvc_stages()
PARAMS = read_params(ROOT / "params.yaml")


def sources(stage):
    return [Path(dep) for dep in GRAPH[stage]["deps"] if dep.startswith("coa_core/")]


def test_the_graph_has_every_stage():
    assert list(GRAPH) == ["settings", "fingerprint", *STAGES]


@pytest.mark.parametrize("stage", STAGES)
def test_a_stages_deps_are_what_it_imports(stage):
    deps, harmless = sources(stage), ("tracking", "__init__.py")  # logging, and the version
    files = [file for file in imported_by(stage) if file.parts[1] not in harmless]
    missing = [str(file) for file in files if not any(map(file.is_relative_to, deps))]
    unused = [dep for dep in deps if not any(file.is_relative_to(dep) for file in files)]
    assert (missing, unused) == ([], [])
    assert all((ROOT / dep).exists() for dep in deps)


@pytest.mark.parametrize("stage", STAGES)
def test_a_stage_depends_on_its_result_settings_and_on_no_others(stage):
    assert any(
        Path(f"artifacts/settings/{stage}.json").is_relative_to(d) for d in GRAPH[stage]["deps"]
    )
    assert "params.yaml" not in GRAPH[stage]["deps"]
    everything, result = PARAMS[stage].model_dump(mode="json"), result_settings(PARAMS[stage])
    for path in (key.split(".") for key in GRAPH[stage]["params"]):
        assert reduce(getitem, path, everything) == reduce(getitem, path, result)


@pytest.mark.parametrize("stage", ["prepare", "generate", "filter"])
def test_an_edit_to_a_loss_leaves_the_data_stages_alone(stage):
    assert not any("losses" in dep.parts or dep == Path("coa_core") for dep in sources(stage))


@pytest.mark.parametrize(
    ("edited", "stage"),
    [
        ("coa_core/comas/loop.py", "sft"),
        ("coa_core/comas/rewards.py", "rl"),
        ("coa_core/xmas/teams.py", "comas"),
        ("coa_core/distill/filters.py", "generate"),
    ],
)
def test_an_edit_to_a_later_method_leaves_an_earlier_stage_alone(edited, stage):
    assert (ROOT / edited).is_file()
    assert not any(map(Path(edited).is_relative_to, sources(stage)))


def test_no_stage_depends_on_the_index_files_whose_names_are_random():
    deps = {dep for stage in GRAPH.values() for dep in stage.get("deps", ())}
    assert {dep for dep in deps if "index" in dep} == {"artifacts/prepare/index/passages.sha256"}


def test_comas_is_given_no_answers_but_those_of_dev():
    tables = [dep for dep in GRAPH["comas"]["deps"] if dep.endswith(".parquet")]
    assert tables == ["artifacts/prepare/comas.parquet", "artifacts/prepare/dev.parquet"]
