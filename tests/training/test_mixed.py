"""`hardware.dtype: mixed` on a CPU."""

from itertools import chain

import pytest
import torch

from coa_core.losses.dapo import ClippedLoss
from coa_core.losses.supervised import cross_entropy
from coa_core.models.host import Host
from coa_core.models.loading import precision_of
from coa_core.models.settings import Hardware, SamplerSettings
from coa_core.rollouts.episode import Episode
from coa_core.training.learner.learner import Learner
from coa_core.training.learner.settings import LearnerSettings
from coa_core.training.settings import PolicySettings
from coa_core.training.trainee import Experience, Trainee
from coa_core.types import Sampling
from tests.tiny import plain_logprobs, plain_model
from tests.training.test_learner import branching_rows, trainable_gradients

MIXED = Hardware("cpu", "mixed")
native = pytest.mark.skipif(precision_of(MIXED) != "bfloat16", reason="this CPU has no bfloat16")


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


@pytest.fixture
def no_bfloat16(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)


@pytest.mark.parametrize("architecture", ["llama", "qwen2", "granitemoehybrid"])
def test_without_bfloat16_gradients_are_rounded_and_probabilities_are_not(
    tiny, no_bfloat16, architecture
):
    source, both = tiny(architecture), (MIXED, Hardware("cpu"))
    mixed, exact = (gradient(source, each) for each in both)
    assert 1e-4 < (mixed - exact).norm() / exact.norm() < 0.1
    learners = [Learner.load(source, LearnerSettings(0.01), each, 0) for each in both]
    mixed, exact = ([*chain(*each.logprobs(branching_rows(0), 1.0))] for each in learners)
    assert mixed == pytest.approx(exact, abs=0.01)


@pytest.mark.parametrize(
    ("architecture", "on_policy", "is_rounded"),
    [("granitemoehybrid", True, True), ("llama", False, False), ("phi3", True, False)],
)
async def test_without_bfloat16_only_corrected_episodes_are_sampled_in_int8(
    tiny, no_bfloat16, tmp_path, architecture, on_policy, is_rounded
):
    learner = Learner.load(tiny(architecture), LearnerSettings(0.02), MIXED, 0)
    learner.update(branching_rows(0), cross_entropy)
    async with Host("torch", MIXED, SamplerSettings()) as host:
        trainee = await Trainee.start(learner, host, tmp_path, PolicySettings(), None, on_policy)
        await (episode := Episode([2, 3, 4], 3)).generate(trainee.policy, Sampling(12))
        batch = [Experience(episode, [1.0] * len(episode.written))]
        logged = trainee.learn([batch], ClippedLoss(1e-6, 1e-6, correction_cap=2.0), "tokens")
    assert (1e-3 < logged["sampler_gap"] < 0.1) if is_rounded else logged["sampler_gap"] < 1e-3
    assert not is_rounded or logged["clip_share"] == 0  # Rounding is corrected, and never clipped.
