"""Each side runs in a process of its own, one after the other. The last line is JSON."""

import argparse
import importlib
import json
import multiprocessing
import resource
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from coa_core import telemetry

COMPARED = {"rl_step": 256, "rl_step_short": 32, "sft": 0, "decode": 64}  # prompt tokens
ALONE = ("sandbox", "search")


def _measure(name: str, side: str, setup: Any) -> dict[str, Any]:
    import torch

    sys.stdout = sys.stderr
    seconds = importlib.import_module(f"benchmarks.{name}").sides(setup)[side](setup)
    kilobytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak = torch.cuda.max_memory_allocated() if setup.device == "cuda" else kilobytes * 1024
    return {
        "median_s": round(statistics.median(seconds), 2),
        "runs_s": [round(run, 2) for run in seconds],
        "peak_gb": round(peak / 1e9, 2),
    }


def compare(args: argparse.Namespace) -> dict[str, Any]:
    from benchmarks.work import prepare

    name, results = args.name.removesuffix("_short"), {}
    with tempfile.TemporaryDirectory() as scratch:
        setup = prepare(args.device, Path(scratch), args.repeats, COMPARED[args.name])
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


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("name", choices=[*COMPARED, *ALONE])
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", action="append", metavar="SIDE", help="run just these sides")
    args = parser.parse_args()
    telemetry.switch_off()
    if args.name in ALONE:
        print(json.dumps(importlib.import_module(f"benchmarks.{args.name}").run()))
    else:
        print(json.dumps(compare(args)))


if __name__ == "__main__":
    main()
