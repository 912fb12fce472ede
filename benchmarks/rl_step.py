"""One RL step: 2 prompts × 8 samples of 64 tokens, sampled and trained on."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks.peak import flop
from benchmarks.work import LORA_RANK, NEW_TOKENS, Setup, Stopwatch, rl_settings
from coa_core.models.host import Host
from coa_core.models.settings import SamplerSettings
from coa_core.rollouts.episode import Episode
from coa_core.system.concurrency import gather
from coa_core.training.learner.learner import Learner
from coa_core.training.learner.settings import LearnerSettings
from coa_core.training.rl import update
from coa_core.training.trainee import Trainee
from coa_core.types import Sampling, derive_seed

PROMPTS, GROUP, RATE = 2, 8, 1e-5


def sides(setup: Setup) -> dict[str, Callable[[Setup], list[float]]]:
    """On a CPU, TRL is faster with small micro-batches, and needs a fifth of the memory."""
    peer = partial(trl, 2 if setup.device == "cpu" else PROMPTS * GROUP)
    return {"ours": lambda setup: asyncio.run(ours(setup)), "TRL GRPO": peer}


def work(setup: Setup) -> float:
    """One pass samples, and two learn. A prompt counts once."""
    sampled = PROMPTS * GROUP * NEW_TOKENS
    return 3 * flop(setup.model, PROMPTS * setup.prompt_tokens + sampled, sampled)


async def ours(setup: Setup) -> list[float]:
    """Handing the new weights to the sampler is part of the step."""
    watch, settings = Stopwatch(), rl_settings()
    # A short prompt costs little to compute twice, and half a group takes less memory.
    rows = GROUP if setup.prompt_tokens > NEW_TOKENS else GROUP // 2
    budget = setup.prompt_tokens + rows * NEW_TOKENS if setup.device == "cpu" else 8192
    learner = Learner.load(
        setup.model, LearnerSettings(RATE, LORA_RANK, micro_batch_tokens=budget), setup.hardware, 0
    )
    async with Host("torch", setup.hardware, SamplerSettings()) as host:
        trainee = await Trainee.start(learner, host, setup.scratch / "policy", settings)
        trainee.policy.tokens.ends = frozenset()  # both sides sample every token

        async def rewarded(prompt: str, sample: int) -> tuple[Episode, float]:
            episode = Episode(trainee.policy.tokens.encode(prompt), setup.prompt_tokens)
            sampling = Sampling(NEW_TOKENS, seed=derive_seed(prompt, sample))
            await episode.generate(trainee.policy, sampling)
            assert len(episode.tokens) == setup.prompt_tokens + NEW_TOKENS
            return episode, sample % 2

        for repeat in range(setup.repeats):
            prompts = setup.prompts(PROMPTS, repeat)
            with watch.lap():
                groups = await gather(
                    gather([rewarded(p, n) for n in range(GROUP)]) for p in prompts
                )
                logged = await trainee.improve(partial(update, trainee, groups, settings))
            distinct = PROMPTS * (setup.prompt_tokens + GROUP * NEW_TOKENS)
            assert logged["computed_tokens"] > 0.9 * distinct  # the samples really differ
    return watch.laps


def trl(micro_batch: int, setup: Setup) -> list[float]:
    from benchmarks.trl_peer import lora

    prompts = [prompt for n in range(setup.repeats) for prompt in setup.prompts(PROMPTS, n)]
    lengths = {"max_completion_length": NEW_TOKENS}
    settings = lengths | {"generation_kwargs": {"min_new_tokens": NEW_TOKENS}}
    return train_with_trl(
        setup, prompts, micro_batch, settings, {"model": setup.model, "peft_config": lora()}
    )


def train_with_trl(
    setup: Setup,
    prompts: list[str],
    micro_batch: int,
    settings: dict[str, Any],
    trainer: dict[str, Any],
) -> list[float]:
    """`settings` go to GRPO's config, and `trainer` to its trainer."""
    from datasets import Dataset
    from transformers import TrainerCallback
    from trl import GRPOConfig, GRPOTrainer

    from benchmarks.trl_peer import arguments

    watch = Stopwatch()

    class Timing(TrainerCallback):
        def on_step_begin(self, *_: Any, **__: Any) -> None:
            watch.start()

        def on_step_end(self, *_: Any, **__: Any) -> None:
            watch.stop()

    def alternating(completion_ids: list[list[int]], **_: Any) -> list[float]:
        assert len(completion_ids) == PROMPTS * GROUP
        if length := settings.get("max_completion_length"):
            assert {len(ids) for ids in completion_ids} == {length}
        return [number % 2 for number in range(len(completion_ids))]

    config = GRPOConfig(
        **arguments(setup) | settings,
        learning_rate=RATE,
        max_steps=setup.repeats,
        shuffle_dataset=False,
        num_generations=GROUP,
        per_device_train_batch_size=micro_batch,
        gradient_accumulation_steps=PROMPTS * GROUP // micro_batch,
    )
    data = Dataset.from_dict({"prompt": prompts})
    GRPOTrainer(
        **trainer, reward_funcs=alternating, args=config, train_dataset=data, callbacks=[Timing()]
    ).train()
    return watch.laps
