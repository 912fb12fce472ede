import pytest
import torch
from pydantic import TypeAdapter, ValidationError

from coa_core.models.folders import identity_of
from coa_core.models.host import Host
from coa_core.models.kernels.int8 import Int8Linear
from coa_core.models.remote.endpoint import ChatModel, ModelName
from coa_core.models.settings import Hardware, SamplerSettings
from coa_core.types import Sampling
from tests.tiny import plain_logprobs, plain_model


def calibrated():
    """Three input channels are a thousand times the rest, as in large models."""
    rng = torch.Generator().manual_seed(0)
    weight, x = torch.randn(48, 256, generator=rng), torch.randn(40, 256, generator=rng)
    x[:, [3, 70, 200]] *= 1000
    weight[:, [3, 70, 200]] /= 1000
    layer = Int8Linear(lambda: weight, 48, torch.ones(48))
    layer(x[:8])
    return layer, x[8:], x[8:] @ weight.T + 1


def test_outlier_channels_cost_the_others_no_precision():
    layer, x, exact = calibrated()
    assert (layer(x) - exact).norm() / exact.norm() < 0.03


def test_the_kernels_of_old_and_new_cpus_agree(monkeypatch):
    results = []
    for vnni in (False, True):
        monkeypatch.setattr(torch.cpu, "_is_vnni_supported", lambda vnni=vnni: vnni)
        layer, x, _ = calibrated()
        results.append(layer(x))
    assert torch.allclose(*results, atol=1e-3)


def test_a_token_gets_the_same_result_in_any_batch():
    layer, x, _ = calibrated()
    beside_a_huge_one = layer(torch.cat([x[:1], x[1:] * 1e4]))[0]
    assert torch.allclose(layer(x[:1])[0], beside_a_huge_one, atol=1e-3)


@pytest.mark.parametrize("architecture", ["qwen2", "smollm3"])
async def test_a_model_in_int8_stays_close_to_itself_in_float32(tiny, architecture):
    folder, prompt = tiny(architecture), list(range(2, 40))
    async with Host("torch", Hardware(device="cpu"), SamplerSettings()) as host:
        sample = await (await host.open(f"{folder}:int8")).sample(prompt, Sampling(24))
    positions = range(len(prompt), len(prompt) + len(sample.tokens))
    exact = plain_logprobs(plain_model(folder), prompt + sample.tokens, positions)
    assert 1e-4 < (exact - torch.tensor(sample.logprobs)).abs().mean() < 0.08
    assert identity_of(f"{folder}:int8") != identity_of(folder)


def test_only_a_model_that_is_never_trained_can_be_in_int8():
    assert TypeAdapter(ChatModel).validate_python("a/b:int8") == "a/b:int8"
    with pytest.raises(ValidationError, match="cannot be in int8"):
        TypeAdapter(ModelName).validate_python("a/b:int8")
