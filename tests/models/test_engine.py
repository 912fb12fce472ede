"""What the in-process sampler does beyond the contract."""

import asyncio
import random

import pytest
import torch

from coa_core.models.engine.linear import Projection
from coa_core.models.host import Host
from coa_core.models.settings import Hardware, SamplerSettings
from coa_core.system.concurrency import each, gather
from coa_core.system.errors import UserError
from coa_core.types import Sampling
from tests.tiny import plain_logprobs, plain_model

FLOAT32 = Hardware(dtype="float32")


def host(**settings):
    return Host("torch", FLOAT32, SamplerSettings(**settings))


def watch_batches(model):
    batches = []
    model.backend._runner._decoder._body.embed_tokens.register_forward_hook(
        lambda _, inputs, __: batches.append(inputs[0].tolist())
    )
    return batches


async def test_shared_prefixes_and_earlier_turns_are_computed_once(tiny):
    async with host() as models:
        model = await models.open(tiny())
        batches, prompt = watch_batches(model), list(range(2, 102))
        await gather(model.sample([*prompt, 110 + n], Sampling(1)) for n in range(8))
        await model.sample([*prompt, 110, 5, 6], Sampling(1))
    assert [len(batch) for batch in batches] == [100 + 8, 2]


async def test_a_small_cache_evicts_and_queues_without_changing_any_result(tiny):
    rng = random.Random(0)
    stems = [rng.choices(range(2, 250), k=30) for _ in range(4)]
    prompts = [rng.choice(stems)[: rng.randint(1, 30)] + [n + 2] * 8 for n in range(40)]
    async with host(context_tokens=64, cache_tokens=128) as models:
        model = await models.open(tiny())
        samples = await each(lambda p: model.sample(p, Sampling(6, seed=len(p))), prompts, 16)
    plain = plain_model(tiny())
    for prompt, sample in zip(prompts, samples, strict=True):
        positions = range(len(prompt), len(prompt) + len(sample.tokens))
        expected = plain_logprobs(plain, prompt + sample.tokens, positions).tolist()
        assert sample.tokens and sample.logprobs == pytest.approx(expected, abs=1e-4)


async def test_episodes_that_outgrow_the_cache_together_do_not_evict_each_other(tiny):
    async with host(context_tokens=64, cache_tokens=128) as models:
        model = await models.open(tiny())
        batches = watch_batches(model)

        async def episode(n):
            for turn in range(4):
                await model.sample([n + 2] * (50 + turn), Sampling(1))

        await each(episode, range(8), 8)
    assert sum(map(len, batches)) == 8 * 53


@pytest.mark.parametrize("temperature", [0, 1])
async def test_drafts_save_steps_and_change_no_sample(tiny, monkeypatch, temperature):
    """Three allowed tokens make drafts that often hold, often fail, and cross each other."""
    rng = random.Random(0)
    prompts = [rng.choices((5, 6, 7), k=rng.randint(1, 6)) for _ in range(24)]

    async def run():
        async with host(context_tokens=64, cache_tokens=200) as models:
            model = await models.open(tiny())
            batches, stop = watch_batches(model), model.tokens.decode([5, 5, 6, 7])

            def sample(n):
                settings = Sampling(30, temperature, (stop,), seed=n % 9, allowed=(5, 6, 7))
                return model.sample(prompts[n], settings)

            return await each(sample, range(24), 6), len(batches)

    drafted, fewer = await run()
    monkeypatch.setattr("coa_core.models.engine.trees._MOST_RUNNING", 0)
    plain, steps = await run()
    assert fewer < 0.9 * steps
    for ours, theirs in zip(drafted, plain, strict=True):
        assert (ours.tokens, ours.finish) == (theirs.tokens, theirs.finish)
        assert ours.logprobs == pytest.approx(theirs.logprobs, abs=1e-4)


async def test_a_prompt_longer_than_one_prefill_step(tiny):
    prompt = random.Random(0).choices(range(2, 250), k=1300)
    async with host() as models:
        model = await models.open(tiny())
        twins = await gather(model.sample(prompt, Sampling(1, 0)) for _ in range(2))
    expected = plain_logprobs(plain_model(tiny()), prompt + twins[0].tokens, [1300]).tolist()
    assert twins[0].logprobs == twins[1].logprobs == pytest.approx(expected, abs=1e-4)


async def test_lockstep_gives_the_same_batches_however_long_tools_take(tiny):
    async def run(delays):
        async with host() as models:
            pair = [await models.open(tiny()), await models.open(tiny("qwen3"))]
            batches = [watch_batches(model) for model in pair]

            async def episode(n):
                context = [2, 3, 4 + n]
                for turn in range(3):
                    sample = await pair[(n + turn) % 2].sample(context, Sampling(1 + n % 3, seed=n))
                    context += sample.tokens
                    await asyncio.sleep(delays.random() / 100)
                return sample

            return await each(episode, range(7), 5), batches

    assert await run(random.Random(1)) == await run(random.Random(2))


async def test_free_running_episodes_do_not_wait_for_anothers_tool(tiny):
    async with host(deterministic=False) as models:
        model, sampled = await models.open(tiny()), asyncio.Event()

        async def sampler():
            sample = await model.sample([2, 3], Sampling(3))
            sampled.set()
            return sample

        _, sample = await asyncio.wait_for(gather([sampled.wait(), sampler()]), 60)
    assert len(sample.tokens) == 3


@pytest.mark.parametrize("deterministic", [True, False])
async def test_a_failing_program_cancels_the_rest_and_leaves_the_engine_usable(tiny, deterministic):
    async with host(deterministic=deterministic) as models:
        model = await models.open(tiny())

        async def failing():
            await model.sample([2], Sampling(1))
            raise KeyError("planted")

        with pytest.raises(KeyError, match="planted"):
            await gather([model.sample([3, 4], Sampling(500, 0)), failing()])
        (sample,) = await gather([model.sample([3, 4], Sampling(2))])
        assert len(sample.tokens) == 2
        assert model.backend._runner._cache.in_use == 0


async def test_tokens_are_drawn_with_their_probabilities(tiny):
    async with host() as models:
        model = await models.open(tiny())
        drawn = await gather(model.sample([2, 3], Sampling(1, 0.3, seed=n)) for n in range(600))
    likeliest = max(drawn, key=lambda sample: sample.logprobs[0])
    p = torch.tensor(likeliest.logprobs[0]).exp().item()
    share = sum(sample.tokens == likeliest.tokens for sample in drawn) / 600
    assert share == pytest.approx(p, abs=4 * (p * (1 - p) / 600) ** 0.5)


@pytest.mark.parametrize("published_in", [torch.bfloat16, torch.float32])
def test_the_fast_product_is_the_float32_product(published_in):
    torch.manual_seed(0)
    linear, x = torch.nn.Linear(96, 80).to(published_in).float(), torch.randn(5, 96)
    with torch.no_grad():
        found = Projection(torch.nn.Sequential(linear), "0")(x)
        torch.testing.assert_close(found, linear(x), atol=2e-6, rtol=0)


async def test_a_missing_model_is_a_clear_error(tmp_path):
    with pytest.raises(UserError, match="Cannot load the model"):
        await host().open(tmp_path)


async def test_a_tiny_temperature_is_greedy_and_fails_no_other_request(tiny):
    async with host() as models:
        model = await models.open(tiny())
        samples = await gather(model.sample([5, 6], Sampling(4, t)) for t in (1e-45, 0, 1))
    assert samples[0].tokens == samples[1].tokens


async def test_a_choice_is_always_an_option_and_is_drawn_apart_from_a_free_twin(tiny):
    options, asked = ("web", "web_2", "1"), [{"role": "user", "content": "Who?"}]
    async with host() as models:
        model = await models.open(tiny())
        replies = await gather(
            model.reply(asked, Sampling(8, 2.0, seed=n, choices=options)) for n in range(40)
        )
        free = await model.sample([5, 6], Sampling(1, 0))
        bound, twin = await gather(
            model.sample([5, 6], Sampling(1, 0, allowed=ids)) for ids in ((free.tokens[0] - 1,), ())
        )
    assert {reply.text for reply in replies} == set(options)
    assert (bound.tokens, twin.tokens) == ([free.tokens[0] - 1], free.tokens)
