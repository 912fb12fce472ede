"""The CPU time and memory of `generate` with a remote teacher, and how busy it keeps the server."""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import polars as pl
from ruamel.yaml import YAML

from benchmarks.stand_in import ANSWER, serving
from coa_core.commands.workspace import init
from coa_core.net import http

_CONCURRENCY = 64
_BUSY_TASKS, _LATENCY_S = 5000, 0.4
_PASSAGES = 1000


def run(sizes: Sequence[int] = (5000, 100_000)) -> dict[str, Any]:
    """The cost is measured with replies that come at once, and includes the stage's start."""
    results = {str(size): _measure(size, latency_s=0) for size in sizes}
    return results | {"slow_replies": _measure(_BUSY_TASKS, _LATENCY_S)}


def _measure(tasks: int, latency_s: float) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as name, serving(latency_s) as url:
        _make_workspace(folder := Path(name), tasks, url)
        _run_stage(folder, "prepare")
        cpu_s, peak_mb = _run_stage(folder, "generate")
        solved = json.loads((folder / "metrics" / "generate.json").read_text())["solved"]
        asked = http.request("GET", f"{url}/counts", timeout_s=60, retries=0, max_bytes=1000)
        counts = json.loads(asyncio.run(asked))
        cache_bytes = sum(file.stat().st_size for file in (folder / ".coa" / "cache").rglob("*"))
    figures = {"solved": solved, "calls": counts["calls"], "cpu_s": cpu_s, "peak_mb": peak_mb}
    figures |= {"cpu_ms_per_call": 1000 * cpu_s / counts["calls"], "cache_mb": cache_bytes / 1e6}
    if latency_s:
        figures["busy_share"] = counts["mean_at_once"] / _CONCURRENCY
        figures["most_at_once"] = counts["most_at_once"]
    print(figures := {key: round(value, 3) for key, value in figures.items()}, file=sys.stderr)
    return figures


def _make_workspace(folder: Path, tasks: int, url: str) -> None:
    with redirect_stdout(sys.stderr):
        init(folder, "smoke")
    rows = [{"question": f"What flows by town {n}?", "answer": ANSWER} for n in range(tasks + 2)]
    pl.DataFrame(rows).write_ndjson(folder / "tasks.jsonl")
    text = "It is a market town with a bridge, two mills and a fair in the spring. " * 6
    pages = [{"title": f"Town {n}", "text": f"Town {n} is old. {text}"} for n in range(_PASSAGES)]
    pl.DataFrame(pages).write_ndjson(folder / "pages.jsonl")
    params = (yaml := YAML(typ="safe")).load(folder / "params.yaml")
    params["teacher"] = {"model": {"url": url, "model": "stand-in", "concurrency": _CONCURRENCY}}
    params["data"] = {
        "splits": {"test": 1, "dev": 1, "sft": tasks, "rl": 0, "comas": 0},
        "files": {
            "tasks": {"path": "tasks.jsonl", "use": "train"},
            "pages": {"path": "pages.jsonl", "use": "corpus"},
        },
    }
    for stage in ("rl", "comas"):
        params[stage]["enabled"] = False
    yaml.dump(params, folder / "params.yaml")


def _run_stage(folder: Path, stage: str) -> tuple[float, float]:
    """Its CPU seconds and peak memory in MB."""
    command = [sys.executable, "-m", "coa_core", "stage", stage]
    with subprocess.Popen(command, cwd=folder, stdout=sys.stderr) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{stage} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6
