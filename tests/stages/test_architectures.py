"""Today's architectures through the doctor, SFT, RL and export."""

import shutil
from contextlib import chdir

import pytest
import torch
from peft import PeftModel

from coa_core.commands.doctor.run import doctor
from coa_core.commands.export import export
from coa_core.data.tables import read_table
from tests.tiny import CURRENT, plain_logprobs, plain_model
from tests.tiny_pipeline import run_here
from tests.workspace import edit, metrics

SHORT = {"rl.steps": 2, "rl.tasks_per_step": 1, "rl.validation": None, "agent.max_tokens": 8}
OFF = {"generate.enabled": False, "evaluate.models": ["rl"], "xmas_bench.enabled": False}


@pytest.mark.slow
@pytest.mark.parametrize("architecture", CURRENT)
def test_a_student_is_checked_trained_and_exported(trained, tiny, architecture, tmp_path, capsys):
    folder, base = shutil.copytree(trained, tmp_path / "copy"), tiny(architecture)
    edit(folder, SHORT | OFF | {"student": base})
    with chdir(folder):
        doctor()
    assert f"ok   sampler and learner of {base}" in capsys.readouterr().out
    for stage in ("sft", "rl"):
        shutil.rmtree(folder / "artifacts" / stage)
        run_here(folder, stage)
    assert metrics(folder, "rl")["updates"]
    assert read_table(folder / "artifacts/rl/curve.parquet")["sampler_gap"].max() < 1e-4
    with chdir(folder):
        export(tmp_path / "exported", "rl", dtype="float32")

    tokens = list(range(2, 40))
    adapted = PeftModel.from_pretrained(plain_model(base), folder / "artifacts/rl/model")
    exported, expected, untrained = (
        plain_logprobs(model, tokens, range(1, 38))
        for model in (plain_model(tmp_path / "exported"), adapted, plain_model(base))
    )
    torch.testing.assert_close(exported, expected, atol=1e-3, rtol=0)
    assert not torch.allclose(exported, untrained, atol=1e-2)
