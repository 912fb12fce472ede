"""`make test-gpu`: checks and benchmarks that need only torch, transformers, peft and accelerate.

It downloads nothing, and prints a table to paste into a report.
"""

import argparse
import asyncio
import inspect
import sys
import tempfile
import time
import traceback
from contextlib import redirect_stdout
from functools import partial
from importlib.metadata import version
from pathlib import Path

import torch
from accelerate.state import AcceleratorState

from benchmarks import decode, rl_step, sft
from benchmarks.work import Setup, random_model
from coa_core.models.loading import return_freed_memory
from coa_core.models.settings import Hardware
from tests.gpu import checks
from tests.tiny import CURRENT


def benchmark(side, prompt_tokens, device, folder):
    """The last of two repeats, since the first compiles kernels."""
    if not (model := folder.parent / "random").exists():
        random_model(model, shrink=1 if device == "cuda" else 32)
    laps = side(Setup(str(model), Hardware(device), folder, 2, prompt_tokens))
    return f"{(asyncio.run(laps) if inspect.iscoroutine(laps) else laps)[-1]:.2f} s"


def every_check():
    for architecture in CURRENT:
        yield f"{architecture} against transformers", partial(checks.architecture, architecture)
    yield "short packs, with the heads of Qwen2.5-3B", checks.short_packs
    yield "SFT in bfloat16", checks.sft
    yield "RL in bfloat16", partial(checks.rl, 0)
    yield "RL, sampling during updates", partial(checks.rl, 1)
    yield "CoMAS in bfloat16", checks.comas
    yield "FSDP2 in bfloat16, in two processes", checks.sharded
    yield "benchmark rl_step", partial(benchmark, rl_step.ours, 256)
    yield "benchmark sft", partial(benchmark, sft.ours, 0)
    yield "benchmark decode", partial(benchmark, decode.ours, 64)
    yield "benchmark decode, by transformers", partial(benchmark, decode.transformers, 64)


def run(check, device, folder):
    AcceleratorState._reset_state(reset_partial_state=True)  # It remembers a precision.
    torch.compiler.reset()
    return_freed_memory()
    try:
        with redirect_stdout(sys.stderr):
            found = check(device, folder)
            return "ok", asyncio.run(found) if inspect.iscoroutine(found) else found
    except checks.Skipped as reason:
        return "skipped", str(reason)
    except Exception as error:
        traceback.print_exc()
        return "FAILED", " ".join(f"{type(error).__name__}: {error}".split())[:160]


def main():
    parser = argparse.ArgumentParser("python -m tests.gpu", description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--only", default="", help="run the checks whose names have this text")
    args = parser.parse_args()
    if args.device == "cuda" and not torch.cuda.is_available():
        sys.exit("torch sees no GPU. `--device cpu` runs the same checks on small models.")
    card = "CPU"
    if args.device == "cuda":
        card = f"{torch.cuda.device_count()} × {torch.cuda.get_device_name()}"
    libraries = (f"{name} {version(name)}" for name in ("transformers", "peft", "accelerate"))
    print(f"{card}, torch {torch.__version__}, {', '.join(libraries)}\n")
    print("| Check | Result | Found | Seconds |\n|---|---|---|---|", flush=True)
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        for number, (name, check) in enumerate(every_check()):
            if args.only in name:
                started = time.monotonic()
                (folder := Path(scratch, str(number))).mkdir()
                result, found = run(check, args.device, folder)
                print(
                    f"| {name} | {result} | {found} | {time.monotonic() - started:.0f} |",
                    flush=True,
                )
                results.append(result)
    sys.exit("FAILED" in results)


if __name__ == "__main__":
    main()
