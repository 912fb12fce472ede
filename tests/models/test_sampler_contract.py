"""What every backend must do. The vLLM cases run against a real server: `make test-vllm`."""

import os
from dataclasses import replace

import pytest
import pytest_asyncio
import torch

from coa_core.losses.supervised import cross_entropy
from coa_core.models.host import Host
from coa_core.models.settings import Hardware, SamplerSettings, VllmSettings
from coa_core.system.concurrency import gather
from coa_core.training.learner.learner import Learner
from coa_core.training.learner.packing import TokenRow
from coa_core.training.learner.settings import LearnerSettings
from coa_core.types import Sampling
from tests.tiny import plain_logprobs, plain_model, save_model

pytestmark = pytest.mark.asyncio(loop_scope="module")
CONTEXT = 512
PROMPT = [2 + (7 * n) % 250 for n in range(300)]  # long enough to fill vLLM's cache blocks
FLOAT32 = Hardware(dtype="float32")
CASES = {
    "llama": ("torch", "llama", True),
    "own forward": ("torch", "gpt_oss", True),
    "free-running": ("torch", "llama", False),
    "plain batches": ("torch", "lfm2", True),
    "vllm": ("vllm", "llama", True),
}


@pytest_asyncio.fixture(
    scope="module",
    loop_scope="module",
    params=[pytest.param(case, marks=[pytest.mark.vllm] * (case == "vllm")) for case in CASES],
)
async def served(request, tmp_path_factory):
    backend, architecture, deterministic = CASES[request.param]
    width = 256 if backend == "vllm" else 32  # its kernels need heads of 64
    base = save_model(tmp_path_factory.mktemp("base"), architecture, width=width)
    vllm = VllmSettings(python=os.environ.get("COA_VLLM_PYTHON"), args=("--enforce-eager",))
    settings = SamplerSettings(deterministic, CONTEXT, vllm=vllm)
    async with Host(backend, FLOAT32, settings) as host:
        yield host, base, await host.open(base)


def assert_matches(source, sample, prompt=PROMPT, temperature=1.0):
    positions = range(len(prompt), len(prompt) + len(sample.tokens))
    with torch.no_grad():
        plain = plain_logprobs(plain_model(source), prompt + sample.tokens, positions, temperature)
    assert sample.tokens
    assert sample.logprobs == pytest.approx(plain.tolist(), abs=5e-4)


def nudge(learner, folder):
    learner.update([TokenRow(PROMPT, range(1, 40))], cross_entropy)
    learner.save(folder)
    return folder


async def test_greedy_tokens_are_those_of_transformers(served):
    _, base, model = served
    sample = await model.sample(PROMPT, Sampling(8, temperature=0))
    ids = torch.tensor([PROMPT])
    plain = plain_model(base).generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=8)
    assert sample.tokens == plain[0, len(PROMPT) :].tolist()
    assert_matches(base, sample)


async def test_o4_logprobs_are_at_the_sampling_temperature(served):
    _, base, model = served
    assert_matches(base, await model.sample(PROMPT, Sampling(8, 0.6)), temperature=0.6)


async def test_o8_seeded_samples_differ_from_each_other_and_repeat(served):
    model = served[2]
    runs = [await gather(model.sample(PROMPT, Sampling(6, seed=n)) for n in range(8)) for _ in "ab"]
    first, second = ([tuple(sample.tokens) for sample in run] for run in runs)
    assert len(set(first)) == 8
    assert first == second


async def test_t2_the_token_that_completes_a_stop_string_is_the_last(served):
    model = served[2]
    free = await model.sample(PROMPT, Sampling(40, seed=3))
    texts = [model.tokens.decode([token]) for token in free.tokens]
    at = next(n for n in range(3, 40) if texts[n].isascii() and texts[n] not in texts[:n])
    stopped = await model.sample(PROMPT, Sampling(40, stop=(texts[at][0],), seed=3))
    assert (stopped.tokens, stopped.finish) == (free.tokens[: at + 1], "stop")
    assert len(stopped.logprobs) == at + 1


async def test_an_agent_may_have_any_number_of_tools(served):
    stop = tuple(f"</tool{number}>" for number in range(40))
    assert len((await served[2].sample(PROMPT, Sampling(3, stop=stop))).tokens) == 3


async def test_an_end_token_ends_the_turn_and_is_kept(served, monkeypatch):
    model = served[2]
    free = await model.sample(PROMPT, Sampling(5, seed=4))
    assert free.finish == "length"
    monkeypatch.setattr(model.tokens, "ends", frozenset({free.tokens[2]}))
    ended = await model.sample(PROMPT, Sampling(5, seed=4))
    assert (ended.tokens, ended.finish) == (free.tokens[:3], "end")


async def test_e1_an_overlong_context_affects_that_request_alone(served):
    _, base, model = served
    prompts = [PROMPT * 9, (PROMPT * 2)[: CONTEXT - 2], PROMPT]
    over, nearly, fine = await gather(model.sample(prompt, Sampling(5)) for prompt in prompts)
    assert (over.tokens, over.finish) == ([], "length")
    assert (len(nearly.tokens), nearly.finish) == (2, "length")
    assert_matches(base, fine)


async def test_o6_adapters_in_one_batch_and_after_an_update(served, tmp_path):
    host, base, model = served
    learners = [Learner.load(base, LearnerSettings(0.02), FLOAT32, seed) for seed in (1, 2)]
    folders = [nudge(learner, tmp_path / str(n)) for n, learner in enumerate(learners)]
    models = [*[await host.open(folder) for folder in folders], model]
    before = await gather(each.sample(PROMPT, Sampling(4)) for each in models)
    for source, sample in zip([*folders, base], before, strict=True):
        assert_matches(source, sample)

    await models[0].update(nudge(learners[0], folders[0]))  # the same path, and a cached prompt
    after = await models[0].sample(PROMPT, Sampling(4))
    assert_matches(folders[0], after)
    assert after.logprobs != pytest.approx(before[0].logprobs, abs=1e-2)
    assert after.version == before[0].version + 1


async def test_o6_full_weights_after_an_update(served, tmp_path):
    _, base, model = served
    before = await model.sample(PROMPT, Sampling(4))
    learner = Learner.load(base, LearnerSettings(0.01, lora_rank=None), FLOAT32, 0)
    await model.update(nudge(learner, tmp_path))
    after = await model.sample(PROMPT, Sampling(4))
    await model.update(type(tmp_path)(base))
    assert_matches(tmp_path, after)
    assert after.logprobs != pytest.approx(before.logprobs, abs=1e-2)


@pytest.mark.vllm
@pytest.mark.parametrize("served", ["vllm"], indirect=True)
async def test_running_replicas_are_used_and_left_running(served):
    host, base, model = served
    url = model.backend.replicas.urls[0]
    replicas = VllmSettings(urls={base: (url, url.replace("127.0.0.1", "localhost") + "/v1")})
    async with Host("vllm", FLOAT32, replace(host._settings, vllm=replicas)) as guest:
        shared = await guest.open(base)
        for sample in await gather(shared.sample(PROMPT, Sampling(3, seed=n)) for n in range(2)):
            assert_matches(base, sample)
    assert_matches(base, await model.sample(PROMPT, Sampling(3)))
