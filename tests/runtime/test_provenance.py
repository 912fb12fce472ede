import os

import pytest

from coa_core.params import read_params
from coa_core.runtime.provenance import made_from
from tests.graph import ROOT
from tests.workspace import edit


@pytest.mark.parametrize("name", ["teacher", "teacher:int8"])
def test_new_weights_in_a_models_folder_orphan_its_checkpoints(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "params.yaml").write_text((ROOT / "params.yaml").read_text())
    (tmp_path / "teacher").mkdir()
    for file in ("config.json", "model.safetensors"):
        (tmp_path / "teacher" / file).write_text("{}")
    edit(tmp_path, {"teacher.model": name})
    before = made_from("generate", read_params()["generate"])
    os.utime("teacher/model.safetensors", (1, 1))
    assert made_from("generate", read_params()["generate"]) != before
