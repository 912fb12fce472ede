from pathlib import Path

import pytest

from coa_core.params import stage_module
from coa_core.stages import STAGES
from tests.graph import ROOT, dvc_stages, imported_by

GRAPH = dvc_stages()


def sources(stage):
    return [Path(dep) for dep in GRAPH[stage]["deps"] if dep.startswith("coa_core/")]


def test_the_graph_has_every_stage():
    assert list(GRAPH) == ["fingerprint", *STAGES]


@pytest.mark.parametrize("stage", STAGES)
def test_a_stages_deps_are_what_it_imports(stage):
    deps, harmless = sources(stage), ("tracking", "__init__.py")  # logging, and the version
    files = [file for file in imported_by(stage) if file.parts[1] not in harmless]
    missing = [str(file) for file in files if not any(map(file.is_relative_to, deps))]
    unused = [dep for dep in deps if not any(file.is_relative_to(dep) for file in files)]
    assert (missing, unused) == ([], [])
    assert all((ROOT / dep).exists() for dep in deps)


@pytest.mark.parametrize("stage", STAGES)
def test_a_stages_params_are_what_it_reads(stage):
    assert GRAPH[stage]["params"] == list(stage_module(stage).Params.model_fields)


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


def test_comas_is_given_no_file_with_answers():
    tables = [dep for dep in GRAPH["comas"]["deps"] if dep.endswith(".parquet")]
    assert tables == ["artifacts/prepare/comas.parquet"]
