"""16 conversations of three turns after one shared prefix, by SmolLM2-1.7B with 8-bit weights."""

import asyncio
import json
import os
import subprocess
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

import torch
from huggingface_hub import snapshot_download

from benchmarks.work import Setup, Stopwatch
from coa_core.models.host import Host
from coa_core.models.loading import load_tokenizer
from coa_core.models.settings import INT8, SamplerSettings
from coa_core.net import http
from coa_core.system.concurrency import gather
from coa_core.system.processes import Child, free_port
from coa_core.types import Sampling

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
CONVERSATIONS, TURNS, PREFIX_PARTS, REPLY_TOKENS = 16, 3, 8, 32

Complete = Callable[[int, list[int], int], Awaitable[list[int]]]  # conversation, prompt, tokens


def sides(setup: Setup) -> dict[str, Callable[[Setup], list[float]]]:
    if "COA_LLAMA_CPP" not in os.environ:
        raise SystemExit("Set COA_LLAMA_CPP to a folder that infra/llama-cpp-env.sh has built.")
    return {
        "ours": lambda setup: asyncio.run(ours(setup)),
        "llama.cpp": lambda setup: asyncio.run(llama_cpp(setup)),
    }


async def _laps(
    setup: Setup, complete: Complete, share_prefix: Callable[[], Awaitable[None]] | None = None
) -> list[float]:
    """Each conversation has read the prefix before the first lap, as in a long run of a teacher."""
    watch, encode = Stopwatch(), load_tokenizer(MODEL)
    prefix = encode("".join(setup.prompts(PREFIX_PARTS, setup.repeats)))["input_ids"]

    async def converse(number: int, requests: list[list[int]]) -> None:
        tokens = prefix
        for request in requests:
            reply = await complete(number, tokens + request, REPLY_TOKENS)
            assert len(reply) == REPLY_TOKENS
            tokens = tokens + request + reply

    await complete(0, prefix, 1)
    if share_prefix:
        await share_prefix()
    for repeat in range(setup.repeats):
        asked = encode(setup.prompts(CONVERSATIONS * TURNS, repeat))["input_ids"]
        with watch.lap():
            await gather(converse(n, asked[n::CONVERSATIONS]) for n in range(CONVERSATIONS))
    return watch.laps


async def ours(setup: Setup) -> list[float]:
    async with Host("torch", setup.hardware, SamplerSettings()) as host:
        model = await host.open(MODEL + INT8)
        model.tokens.ends = frozenset()  # both sides sample every token

        async def complete(_: int, prompt: list[int], count: int) -> list[int]:
            return (await model.sample(prompt, Sampling(count, temperature=0))).tokens

        return await _laps(setup, complete)


async def llama_cpp(setup: Setup) -> list[float]:
    """Each conversation keeps a slot of its own, and so its cache."""
    built, port = Path(os.environ["COA_LLAMA_CPP"]), free_port()
    options = [f"--model={_q8_0(built, setup.scratch)}", "--host=127.0.0.1", f"--port={port}"]
    options += [f"--parallel={CONVERSATIONS}", f"--ctx-size={CONVERSATIONS * 768}"]
    options += [f"--threads={torch.get_num_threads()}", "--cache-ram=0"]
    options += [f"--slot-save-path={setup.scratch}", "--flash-attn=off"]  # faster on a CPU
    command = [
        str(built / "build/bin/llama-server"),
        *(p for o in options for p in o.split("=", 1)),
    ]

    async def call(route: str, body: object = None) -> bytes:
        method, url = "POST" if body else "GET", f"http://127.0.0.1:{port}/{route}"
        return await http.request(
            method, url, json=body, timeout_s=3600, retries=0, max_bytes=10**7
        )

    async def complete(slot: int, prompt: list[int], count: int) -> list[int]:
        body = {"prompt": prompt, "n_predict": count, "id_slot": slot, "temperature": 0}
        reply = await call("completion", body | {"ignore_eos": True, "return_tokens": True})
        return list(json.loads(reply)["tokens"])

    async def share_prefix() -> None:
        await call("slots/0?action=save", {"filename": "prefix"})
        for slot in range(1, CONVERSATIONS):
            await call(f"slots/{slot}?action=restore", {"filename": "prefix"})

    with (log := setup.scratch / "llama.log").open("w") as file:
        server = Child(command, dict(os.environ), file)
    try:
        while server.process.poll() is None:
            with suppress(http.HttpError):
                await call("health")
                break
            await asyncio.sleep(1)
        else:
            raise SystemExit(f"llama-server exited:\n{log.read_text()[-2000:]}")
        return await _laps(setup, complete, share_prefix)
    finally:
        server.stop()


def _q8_0(built: Path, scratch: Path) -> Path:
    weights = snapshot_download(MODEL, allow_patterns=["*.safetensors", "config.json", "token*"])
    command = [sys.executable, str(built / "convert_hf_to_gguf.py"), weights, "--outtype=q8_0"]
    subprocess.run([*command, f"--outfile={scratch / 'model.gguf'}"], check=True, stdout=sys.stderr)
    return scratch / "model.gguf"
