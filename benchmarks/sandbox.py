"""What one call to the sandbox costs, with and without bubblewrap."""

import asyncio
import os
import statistics
import time

from coa_core.sandbox.runner import Sandbox
from coa_core.sandbox.settings import SandboxSettings

CALLS = 50
TARGET_MS = 60


def run() -> dict:
    best = Sandbox(SandboxSettings())
    path, os.environ["PATH"] = os.environ["PATH"], ""  # so that bubblewrap is not found
    fallback = Sandbox(SandboxSettings())
    os.environ["PATH"] = path
    return {
        "bubblewrap_ms": asyncio.run(_median_ms(best)) if best.isolated else None,
        "fallback_ms": asyncio.run(_median_ms(fallback)),
        "target_ms": TARGET_MS,
    }


async def _median_ms(sandbox: Sandbox) -> float:
    seconds = []
    for _ in range(CALLS):
        start = time.perf_counter()
        result = await sandbox.run("print(6 * 7)")
        seconds.append(time.perf_counter() - start)
        if result.stdout != "42\n":
            raise RuntimeError(f"the sandbox gave {result}")
    return round(1000 * statistics.median(seconds), 1)
