import pytest

from coa_core.stages import STAGES
from tests.graph import dvc_stages

GRAPH = dvc_stages()


def test_the_graph_has_every_stage():
    assert list(GRAPH) == ["settings", *STAGES]


@pytest.mark.parametrize("stage", STAGES)
def test_a_stage_depends_on_its_fingerprint_and_on_outputs_alone(stage):
    deps = GRAPH[stage]["deps"]
    assert deps[0] in (f"artifacts/settings/{stage}.json", "artifacts/settings")
    assert all(dep.startswith(("artifacts/", "metrics/")) for dep in deps)
    assert "params" not in GRAPH[stage]


def test_no_stage_depends_on_the_index_files_whose_names_are_random():
    deps = {dep for stage in GRAPH.values() for dep in stage.get("deps", ())}
    assert {dep for dep in deps if "index" in dep} == {"artifacts/prepare/index/passages.sha256"}


def test_comas_is_given_no_answers_but_those_of_dev():
    tables = [dep for dep in GRAPH["comas"]["deps"] if dep.endswith(".parquet")]
    assert tables == ["artifacts/prepare/comas.parquet", "artifacts/prepare/dev.parquet"]
