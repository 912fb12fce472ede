"""Two real CPU processes over gloo, against one."""

import shutil

import polars as pl
import pytest
import torch

from coa_core.models.vllm.server import Replicas
from tests.tiny import plain_logprobs, plain_model
from tests.tiny_pipeline import run_here, weights
from tests.training.two_processes import SHORT, STAGES, gradients
from tests.workspace import edit, metrics, processes_in, run

pytestmark = pytest.mark.slow
STRATEGIES = pytest.mark.parametrize("strategy", ["ddp", "fsdp2"])


@pytest.fixture(scope="module")
def two(trained, tiny, tmp_path_factory):
    root = tmp_path_factory.mktemp("two")
    for strategy in ("ddp", "fsdp2"):
        folder = shutil.copytree(trained, root / strategy)
        edit(folder, {f"{stage}.learner.strategy": strategy for stage in STAGES})
        for stage in STAGES:
            shutil.rmtree(folder / "artifacts" / stage)
    options = ["--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-conf=store_type=file"]
    options += [f"--rdzv-endpoint={root}/agents", "-m", "tests.training.two_processes"]
    env = {"GLOO_SOCKET_IFNAME": "lo", "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"}
    run(root, "torch.distributed.run", *options, tiny(), root, env=env)
    return root


def distance(first, second):
    assert second, "there are no weights to compare"
    return sum((first[name] - second[name]).square().sum() for name in second) ** 0.5


@STRATEGIES
@pytest.mark.parametrize("rank", [0, 1])
def test_o3_the_gradient_is_that_of_one_process(two, tiny, strategy, rank):
    found = torch.load(two / strategy / f"rank{rank}.pt")[0]
    torch.testing.assert_close(found, gradients(tiny(), 4096), atol=1e-5, rtol=1e-4)


@STRATEGIES
def test_fsdp2_shards_weights_and_optimiser_and_saves_them_whole(two, strategy):
    _, sizes, logprobs = torch.load(two / strategy / "rank1.pt")
    model = plain_model(two / strategy / "full")
    share = {"ddp": 1, "fsdp2": 0.5}[strategy]
    assert sizes == pytest.approx([share * model.num_parameters()] * 2, rel=0.01)
    expected = plain_logprobs(model, SHORT.tokens, SHORT.trained)
    assert logprobs == pytest.approx(expected.tolist(), abs=1e-4)


@STRATEGIES
@pytest.mark.parametrize("stage", STAGES)
def test_a_stage_learns_what_one_process_does(trained, two, strategy, stage):
    """RL has three tasks a step, an uneven share. CoMAS has one question, an empty share."""
    one = weights(trained, stage)
    if stage == "sft":
        before = {name: tensor * ("lora_A" in name) for name, tensor in one.items()}
    else:
        earlier = weights(trained, STAGES[STAGES.index(stage) - 1])
        before = {name: earlier["model/" + name.partition("/")[2]] for name in one}
    assert distance(weights(two / strategy, stage), one) < 0.02 * distance(before, one) + 1e-5
    # CoMAS hands on the weights that it got, so only its curve shows what it learnt.
    curves = (pl.read_csv(f / "artifacts" / stage / "curve.csv") for f in (trained, two / strategy))
    alone, shared = (c.select(pl.selectors.ends_with("grad_norm")).to_numpy() for c in curves)
    assert alone.any() and shared == pytest.approx(alone, rel=0.02, nan_ok=True)
    assert metrics(two / strategy, stage)["updates"] == metrics(trained, stage)["updates"]


def test_o7_sharded_training_resumes_exactly(two):
    assert distance(weights(two / "fsdp2", "sft"), weights(two / "fsdp2", "unbroken")) == 0


def test_a_checkpoint_serves_another_number_of_processes_or_strategy(two, caplog):
    run_here(two / "interrupted", "sft")
    assert "resumes after step 5 of 6" in caplog.text
    for resumed, first in [("interrupted", "fsdp2"), ("resharded", "ddp")]:
        found, expected = weights(two / resumed, "sft"), weights(two / first, "sft")
        assert expected
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)


def test_params_alone_start_the_processes(trained, two, tmp_path):
    folder = shutil.copytree(trained, tmp_path / "copy")
    edit(folder, {"sft.learner.processes": 2, "sft.learner.strategy": "fsdp2"})
    run(folder, "coa_core", "stage", "sft")
    assert distance(weights(folder, "sft"), weights(two / "fsdp2", "sft")) == 0
    assert processes_in(folder) == []


@pytest.mark.parametrize(
    ("urls", "used", "commanded"),
    [("abc", ["ac", "b"], ["ac", "b"]), ("ab", ["a", "b", "a"], ["a", "b", ""])],
)
def test_every_process_has_a_replica_and_each_is_commanded_once(monkeypatch, urls, used, commanded):
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "test")
    monkeypatch.setenv("WORLD_SIZE", str(len(used)))
    for rank, expected in enumerate(zip(used, commanded, strict=True)):
        monkeypatch.setenv("RANK", str(rank))
        own = Replicas.running(urls)
        assert ("".join(own.urls), "".join(own.commanded)) == expected
