"""Each side runs in a process of its own, one after the other."""

import argparse
import importlib
import multiprocessing
import resource
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch

from benchmarks.work import prepare


def _measure(name: str, side: str, setup: Any) -> dict[str, Any]:
    sys.stdout = sys.stderr
    seconds = importlib.import_module(f"benchmarks.{name}").sides(setup)[side](setup)
    kilobytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak = torch.cuda.max_memory_allocated() if setup.device == "cuda" else kilobytes * 1024
    return {
        "median_s": round(statistics.median(seconds), 2),
        "runs_s": [round(run, 2) for run in seconds],
        "peak_gb": None if side == "vLLM" else round(peak / 1e9, 2),  # it is another process
    }


def compare(args: argparse.Namespace, prompt_tokens: int) -> dict[str, Any]:
    name, results = args.name.removesuffix("_short"), {}
    with tempfile.TemporaryDirectory() as scratch:
        setup = prepare(args.device, Path(scratch), args.repeats, prompt_tokens)
        for side in args.only or importlib.import_module(f"benchmarks.{name}").sides(setup):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                results[side] = pool.submit(_measure, name, side, setup).result()
            print(side, results[side], file=sys.stderr)
    line = {"name": args.name, "device": setup.device, "sides": results}
    peers = {side: result for side, result in results.items() if side != "ours"}
    if not peers or "ours" not in results:
        return line
    peer = min(peers, key=lambda side: peers[side]["median_s"])
    ours_s, peer_s = results["ours"]["median_s"], peers[peer]["median_s"]
    return line | {
        "ours_s": ours_s,
        "peer_s": peer_s,
        "peer": peer,
        "ratio": round(peer_s / ours_s, 2),
    }
