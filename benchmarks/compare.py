"""Each side has a process of its own, and they take turns, so that a slow spell meets them all."""

import argparse
import importlib
import multiprocessing
import resource
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import count
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil
import torch

from benchmarks.peak import peak
from benchmarks.work import Setup, Stopwatch, prepare

Result = dict[str, Any]
_SERVERS = ("vLLM", "llama.cpp")  # Their memory is that of another process.


def compare(args: argparse.Namespace, prompt_tokens: int) -> Result:
    name = args.name.removesuffix("_short")
    with tempfile.TemporaryDirectory() as scratch:
        sizes, module = (args.repeats, prompt_tokens), importlib.import_module(f"benchmarks.{name}")
        setup = prepare(args.device, Path(scratch), *sizes, args.dtype, args.model)
        sides = args.only or module.sides(setup)
        results = in_turns({side: partial(_measure, name, side, setup) for side in sides})
        found: Result = {"name": args.name, "device": setup.device, "sides": results}
        if hasattr(module, "work") and setup.device == "cpu" and "ours" in results:
            found["peak_gflops"] = round((most := peak()) / 1e9)
            found["peak_share"] = round(module.work(setup) / results["ours"]["median_s"] / most, 2)
    return found | ratios(results)


def ratios(results: Mapping[str, Result]) -> Result:
    """Against the fastest peer: the ratio of the medians, and its range over the turns."""
    peers = [side for side in results if side != "ours"]
    if not peers or "ours" not in results:
        return {}
    peer = min(peers, key=lambda side: results[side]["median_s"])
    ours, theirs = results["ours"], results[peer]
    by_turn = [slow / fast for slow, fast in zip(theirs["runs_s"], ours["runs_s"], strict=True)]
    return {
        "ours_s": ours["median_s"],
        "peer_s": theirs["median_s"],
        "peer": peer,
        "ratio": round(theirs["median_s"] / ours["median_s"], 2),
        "ratio_range": [round(min(by_turn), 2), round(max(by_turn), 2)],
    }


def in_turns(sides: Mapping[str, Callable[[], Result]]) -> dict[str, Result]:
    """Only one side runs at a time, up to the start of its next lap. Each round reverses them."""
    results: dict[str, Result] = {}
    with ExitStack() as stack:
        turns = {side: stack.enter_context(_started(side, work)) for side, work in sides.items()}
        for round_ in count():
            if not (left := [side for side in sides if side not in results]):
                break
            for side in left[:: -1 if round_ % 2 else 1]:
                if (result := turns[side]()) is not None:
                    results[side] = result
                    print(side, result, file=sys.stderr)
    return {side: results[side] for side in sides}


@contextmanager
def _started(side: str, work: Callable[[], Result]) -> Iterator[Callable[[], Result | None]]:
    """Gives the side one turn at each call. Its servers stand still between, since they spin."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=_serve, args=(work, theirs))
    servers: list[psutil.Process] = []

    def tell(signal: Callable[[psutil.Process], None]) -> None:
        for server in servers:
            with suppress(psutil.NoSuchProcess):
                signal(server)

    def turn() -> Result | None:
        tell(psutil.Process.resume)
        ours.send(None)
        try:
            result = ours.recv()
        except EOFError:
            raise SystemExit(f"The side {side} failed.") from None
        if result is None:
            servers[:] = psutil.Process(process.pid).children(recursive=True)
            tell(psutil.Process.suspend)
        else:
            process.join()
        return result

    process.start()
    theirs.close()
    try:
        ours.recv()  # Its imports are over.
        yield turn
    finally:
        tell(psutil.Process.kill)
        process.kill()


def _serve(work: Callable[[], Result], parent: Connection) -> None:
    def wait() -> None:
        parent.send(None)
        parent.recv()

    sys.stdout, Stopwatch.wait_for_turn = sys.stderr, staticmethod(wait)
    wait()
    parent.send(work())


def _measure(name: str, side: str, setup: Setup) -> Result:
    seconds = importlib.import_module(f"benchmarks.{name}").sides(setup)[side](setup)
    kilobytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak = torch.cuda.max_memory_allocated() if setup.device == "cuda" else kilobytes * 1024
    return {
        "median_s": round(statistics.median(seconds), 2),
        "runs_s": [round(run, 2) for run in seconds],
        "peak_gb": None if side.startswith(_SERVERS) else round(peak / 1e9, 2),
    }
