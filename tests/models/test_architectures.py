"""Every kind of architecture is sampled in batches, with the results of plain transformers."""

import random

import pytest
from peft import LoraConfig, PeftModel, get_peft_model

from coa_core.losses.supervised import cross_entropy
from coa_core.models.architectures import is_llama_like, lora_targets, why_no_tree
from coa_core.models.engine import batches
from coa_core.models.host import Host
from coa_core.models.settings import Hardware, SamplerSettings
from coa_core.system.concurrency import gather
from coa_core.training.learner.learner import Learner
from coa_core.training.learner.packing import TokenRow
from coa_core.training.learner.settings import LearnerSettings
from coa_core.types import Sampling
from tests.tiny import ARCHITECTURES, IN_TREES, config_of, plain_logprobs, plain_model, save_model

FLOAT32 = Hardware(dtype="float32")
STEM = random.Random(0).choices(range(2, 250), k=30)


async def two_turns(model, number):
    """Prompts share a stem, differ in length, and come back at different times."""
    context, turns = [*STEM[: 30 - 4 * (number // 2)], 5 + number], []
    for _ in range(2):
        sample = await model.sample(context, Sampling(3 + number, seed=number))
        turns.append((context, sample))
        context = [*context, *sample.tokens, 9]
    return turns


def assert_plain(plain, turns):
    for context, sample in turns:
        positions = range(len(context), len(context) + len(sample.tokens))
        expected = plain_logprobs(plain, context + sample.tokens, positions).tolist()
        assert sample.tokens and sample.logprobs == pytest.approx(expected, abs=5e-4)


@pytest.mark.parametrize("architecture", [*ARCHITECTURES, "rwkv"])
async def test_a_model_and_its_adapter_are_sampled_side_by_side(tiny, architecture, tmp_path):
    base = tiny(architecture)
    assert (why_no_tree(config_of(architecture)) is None) == (architecture in IN_TREES)
    learner = Learner.load(base, LearnerSettings(0.02), FLOAT32, 0)
    learner.save(tmp_path)
    async with Host("torch", FLOAT32, SamplerSettings(context_tokens=99, cache_tokens=999)) as host:
        models = [await host.open(base), await host.open(tmp_path)]
        learner.update([TokenRow(STEM, range(1, 30))], cross_entropy)
        learner.save(tmp_path)
        await models[1].update(tmp_path)
        found = await gather(two_turns(model, n) for model in models for n in range(4))
    plain = plain_model(base)
    assert_plain(plain, [turn for turns in found[:4] for turn in turns])
    adapted = PeftModel.from_pretrained(plain, tmp_path).eval()
    assert_plain(adapted, [turn for turns in found[4:] for turn in turns])


@pytest.mark.parametrize(
    ("changes", "path"),
    [
        ({}, "own layers"),
        ({"num_local_experts": 4}, "trees"),
        ({"position_embedding_type": "nope"}, "trees"),
        ({"layer_types": ["mamba", "attention"]}, "padded"),
    ],
)
async def test_granite_takes_the_path_that_its_layers_allow(tmp_path, changes, path):
    config = config_of("granitemoehybrid", **changes)
    found = "padded" if why_no_tree(config) else "own layers" if is_llama_like(config) else "trees"
    assert found == path
    async with Host("torch", FLOAT32, SamplerSettings()) as host:
        model = await host.open(save_model(tmp_path, "granitemoehybrid", **changes))
        assert_plain(plain_model(tmp_path), await two_turns(model, 0))


@pytest.mark.parametrize("architecture", ["qwen3_5_text", "lfm2", "gpt2", "gemma4"])
async def test_requests_of_any_length_share_each_forward_pass(tiny, architecture):
    async with Host("torch", FLOAT32, SamplerSettings()) as host:
        model, passes = await host.open(tiny(architecture)), []
        runner = model.backend._runner
        inner = getattr(runner, "_decoder", runner)._model.get_output_embeddings()
        inner.register_forward_hook(lambda *_: passes.append(1))
        await gather(model.sample(STEM[n:], Sampling(5, allowed=(7, 8))) for n in range(8))
    assert len(passes) == 5


@pytest.mark.parametrize("known", [True, False])
async def test_a_cache_that_would_give_wrong_tokens_is_not_used(tiny, monkeypatch, caplog, known):
    if not known:
        monkeypatch.setattr(batches, "_MAMBAS", ())
    async with Host("torch", FLOAT32, SamplerSettings()) as host:
        assert_plain(plain_model(tiny("mamba")), await two_turns(await host.open(tiny("mamba")), 0))
    assert ("cache changes its output" in caplog.text) != known


@pytest.mark.parametrize("architecture", ["gemma3", "gemma4"])
def test_no_vision_layer_gets_an_adapter(tiny, architecture):
    targets = lora_targets(plain_model(tiny(architecture)))
    assert targets and all(".language_model." in name for name in targets)


async def test_an_adapter_on_the_experts_as_0_2_made_it_is_sampled(tiny, tmp_path):
    lora = LoraConfig(r=2, target_modules="all-linear", init_lora_weights=False)
    adapted = get_peft_model(plain_model(tiny("qwen3_moe")), lora).eval()
    adapted.save_pretrained(tmp_path)
    assert any("experts" in name for name, _ in adapted.named_parameters() if "lora" in name)
    async with Host("torch", FLOAT32, SamplerSettings()) as host:
        for model in (await host.open(tmp_path), await host.open(tmp_path)):
            assert_plain(adapted, await two_turns(model, 0))


def test_no_kernel_is_downloaded_for_a_model(tiny):
    """On a GPU, such kernels would come from the Hub when training starts."""
    assert not Learner.load(tiny(), LearnerSettings(0.02), FLOAT32, 0).model.use_kernels
