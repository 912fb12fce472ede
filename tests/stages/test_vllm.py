"""Stages that train through a real vLLM server: `make test-vllm`."""

import os

import polars as pl
import pytest

from tests.tiny import save_model
from tests.tiny_pipeline import make_workspace, run_here, write_kept
from tests.workspace import processes_in, run


@pytest.mark.vllm
def test_two_processes_share_a_server_for_full_weights_and_then_for_large_adapters(tmp_path):
    vllm = {"python": os.environ.get("COA_VLLM_PYTHON"), "args": ["--enforce-eager"]}
    changes = {"sampler.vllm": vllm, "rl.backend": "vllm", "comas.backend": "vllm"}
    changes |= {"rl.learner.processes": 2, "rl.learner.strategy": "fsdp2", "rl.max_staleness": 1}
    changes |= {"rl.learner.lora_rank": None, "agent.max_tokens": 8, "hardware.dtype": "float32"}
    changes |= {"comas.learner.processes": 2, "comas.learner.lora_rank": 24}
    folder = make_workspace(tmp_path / "work", save_model(tmp_path / "model", width=256), changes)
    write_kept(folder)
    run_here(folder, "prepare")
    run_here(folder, "sft")
    curves = {}
    for stage in ("rl", "comas"):
        run(folder, "coa_core", "stage", stage)
        curves[stage] = pl.read_parquet(folder / "artifacts" / stage / "curve.parquet")
    assert curves["rl"]["staleness"].to_list() == [0, 1, 1]
    assert curves["rl"]["sampler_gap"][0] < 1e-3 < curves["rl"]["sampler_gap"][1]
    # CoMAS starts from RL's weights, and samples its second step from updated adapters.
    gaps = curves["comas"].select(pl.selectors.ends_with("sampler_gap")).max_horizontal()
    assert gaps.null_count() == 0 and gaps.max() < 1e-3
    assert len(list(folder.glob(".coa/logs/*"))) == 1 and processes_in(folder) == []
