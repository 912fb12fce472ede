"""32 distinct prompts of 64 tokens, 64 new tokens each."""

import asyncio
import os
from collections.abc import Callable

import torch

from benchmarks.peak import flop
from benchmarks.work import NEW_TOKENS, Setup, Stopwatch
from coa_core.models.host import Host
from coa_core.models.loading import device_of, load_tokenizer, precision_of
from coa_core.models.settings import SamplerSettings
from coa_core.system.concurrency import gather
from coa_core.types import Sampling

PROMPTS = 32


def sides(setup: Setup) -> dict[str, Callable[[Setup], list[float]]]:
    """vLLM joins if COA_VLLM_PYTHON names an interpreter that has it."""
    found: dict[str, Callable[[Setup], list[float]]]
    found = {"ours": lambda setup: asyncio.run(ours(setup)), "transformers": transformers}
    if "COA_VLLM_PYTHON" in os.environ:
        found["vLLM"] = lambda setup: asyncio.run(vllm(setup))
        found["vLLM, eager"] = lambda setup: asyncio.run(vllm(setup, "--enforce-eager"))
    return found


def _prompts(setup: Setup, repeat: int) -> list[list[int]]:
    return load_tokenizer(setup.model)(setup.prompts(PROMPTS, repeat))["input_ids"]


def work(setup: Setup) -> float:
    return flop(setup.model, PROMPTS * (setup.prompt_tokens + NEW_TOKENS), PROMPTS * NEW_TOKENS)


async def ours(setup: Setup) -> list[float]:
    """In the precision of RL's episodes."""
    watch = Stopwatch()
    async with Host("torch", setup.hardware, SamplerSettings()) as host:
        model = await host.open(setup.model, in_int8=precision_of(setup.hardware) == "int8")
        model.tokens.ends = frozenset()  # all sides sample every token
        for repeat in range(setup.repeats):
            prompts = enumerate(_prompts(setup, repeat))
            with watch.lap():
                done = await gather(
                    model.sample(p, Sampling(NEW_TOKENS, seed=n)) for n, p in prompts
                )
            assert {len(sample.tokens) for sample in done} == {NEW_TOKENS}
    return watch.laps


def transformers(setup: Setup) -> list[float]:
    from transformers import AutoModelForCausalLM

    watch, device = Stopwatch(), device_of(setup.hardware)
    model = AutoModelForCausalLM.from_pretrained(setup.model, dtype=setup.dtype).to(device)
    for repeat in range(setup.repeats):
        prompts = torch.tensor(_prompts(setup, repeat), device=device)
        with watch.lap(), torch.inference_mode():
            model.generate(
                prompts,
                attention_mask=torch.ones_like(prompts),
                do_sample=True,
                top_k=0,
                min_new_tokens=NEW_TOKENS,
                max_new_tokens=NEW_TOKENS,
            )
    return watch.laps


async def vllm(setup: Setup, *mode: str) -> list[float]:
    """One request for all prompts, with no adapters and no log-probabilities."""
    from coa_core.models.vllm.server import Server
    from coa_core.net import http

    watch, dtype = Stopwatch(), str(setup.dtype).removeprefix("torch.")
    options = [f"--model={setup.model}", "--host=127.0.0.1", f"--dtype={dtype}"]
    options += ["--generation-config=vllm", "--max-model-len=512", *mode]
    placed = [] if setup.device == "cpu" else ["--gpu-memory-utilization=0.4"]
    server = Server(os.environ["COA_VLLM_PYTHON"], options + placed, (), setup.model)
    try:
        await server.ready(900)
        for repeat in range(setup.repeats):
            body = {"prompt": _prompts(setup, repeat), "max_tokens": NEW_TOKENS, "ignore_eos": True}
            url = f"{server.url}/v1/completions"
            with watch.lap():
                await http.request(
                    "POST", url, json=body, timeout_s=900, retries=0, max_bytes=10**8
                )
    finally:
        server.stop()
    return watch.laps
