"""`make test-gpu`, on a CPU and with every other dependency hidden."""

import pytest

from tests.graph import ROOT
from tests.workspace import run

HIDDEN = ("pydantic", "polars", "pyarrow", "aiohttp", "mlflow", "dvc", "pytest", "trl", "ruamel")


@pytest.mark.slow
def test_it_needs_only_torch_transformers_peft_and_accelerate_and_no_download(tmp_path):
    hiding = f"import sys\nsys.modules.update(dict.fromkeys({HIDDEN}))\n"
    (tmp_path / "sitecustomize.py").write_text(hiding)
    env = {"PYTHONPATH": f"{tmp_path}:{ROOT}", "HF_HUB_OFFLINE": "1"}
    table = run(tmp_path, "tests.gpu", "--device", "cpu", env=env).stdout
    assert table.count("| ok |") == 19
