"""`hardware.dtype: mixed` on a CPU."""

import pytest
import torch

from coa_core.losses.supervised import cross_entropy
from coa_core.models.host import Host
from coa_core.models.loading import rounds_products
from coa_core.models.settings import Hardware, SamplerSettings
from coa_core.training.learner.learner import Learner
from coa_core.training.learner.settings import LearnerSettings
from coa_core.types import Sampling
from tests.tiny import plain_logprobs, plain_model
from tests.training.test_learner import branching_rows, trainable_gradients

MIXED = Hardware("cpu", "mixed")
native = pytest.mark.skipif(not rounds_products(MIXED), reason="this CPU has no bfloat16")


def gradient(source, hardware):
    learner = Learner.load(source, LearnerSettings(0.01), hardware, 0)
    learner.backward(branching_rows(0), cross_entropy, 1.0)
    return torch.cat([each.flatten() for each in trainable_gradients(learner.model).values()])


@native
@pytest.mark.parametrize("architecture", ["llama", "qwen2", "granitemoehybrid"])
def test_gradients_differ_from_float32_by_rounding_alone(tiny, architecture):
    mixed, exact = (gradient(tiny(architecture), each) for each in (MIXED, Hardware("cpu")))
    assert 1e-4 < (mixed - exact).norm() / exact.norm() < 0.05


@native
async def test_the_samplers_log_probabilities_differ_by_rounding_alone(tiny):
    async with Host("torch", MIXED, SamplerSettings()) as host:
        sample = await (await host.open(tiny())).sample([2, 3, 4], Sampling(12))
    tokens = [2, 3, 4, *sample.tokens]
    exact = plain_logprobs(plain_model(tiny()), tokens, range(3, len(tokens)))
    assert 1e-5 < (exact - torch.tensor(sample.logprobs)).abs().max() < 0.1


def test_a_cpu_without_the_instructions_computes_in_float32(tiny, monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    assert torch.equal(gradient(tiny(), MIXED), gradient(tiny(), Hardware("cpu")))
