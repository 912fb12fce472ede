"""Build time, memory and query time of the search index, on passages of Zipf-distributed words."""

import asyncio
import json
import multiprocessing
import resource
import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from coa_core.tools.search import LocalSearch, build_index
from coa_core.types import Passage

_VOCABULARY = 500_000
_TITLE_WORDS, _TEXT_WORDS, _QUERY_WORDS = 2, 100, 6
_BATCH = 1000
_QUERIES = 200


def run(sizes: Sequence[int] = (100_000, 1_000_000)) -> dict:
    results = {}
    for size in sizes:  # a fresh process for each, so that its peak memory is its own
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            results[str(size)] = pool.submit(_measure, size).result()
    return results | {"ties": {str(size): _measure_ties(size) for size in (1000, 200_000)}}


def _measure_ties(size: int) -> dict[str, float]:
    """Every passage has the same score for the query."""
    with tempfile.TemporaryDirectory() as name:
        build_index((Passage("", f"river bank n{n}") for n in range(size)), folder := Path(name))
        search, cpu = LocalSearch(folder, top_k=3), time.process_time()

        async def queries() -> None:
            for _ in range(_QUERIES):
                await search("river bank")

        asyncio.run(queries())
        return {"query_cpu_ms": round(1000 * (time.process_time() - cpu) / _QUERIES, 2)}


def _measure(size: int) -> dict[str, float]:
    """Build time includes making the passages, which stands in for reading them."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        wall, cpu = time.perf_counter(), time.process_time()
        count = build_index(_passages(size), folder)
        figures = {"build_s": time.perf_counter() - wall, "build_cpu_s": time.process_time() - cpu}
        figures |= asyncio.run(_time_queries(LocalSearch(folder, top_k=3)))
        figures["index_mb"] = sum(file.stat().st_size for file in folder.iterdir()) / 1e6
    figures["peak_mb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    return {"passages": count} | {key: round(value, 1) for key, value in figures.items()}


async def _time_queries(search: LocalSearch) -> dict[str, float]:
    """A title and some words of its text. No word is a stop word, so the commonest are kept."""
    walls, cpus = [], []
    for passage in list(_passages(_QUERIES)):
        query = " ".join((passage.title, *passage.text.split()[:_QUERY_WORDS]))
        wall, cpu = time.perf_counter(), time.process_time()
        await search(query)
        walls.append(1000 * (time.perf_counter() - wall))
        cpus.append(1000 * (time.process_time() - cpu))
    return {
        "query_median_ms": statistics.median(walls),
        "query_median_cpu_ms": statistics.median(cpus),
        "query_p95_ms": statistics.quantiles(walls, n=20)[-1],
    }


def _passages(count: int) -> Iterator[Passage]:
    generator = np.random.default_rng(0)
    words = np.array([f"w{np.base_repr(n, 36).lower()}" for n in range(_VOCABULARY)], dtype=object)
    for start in range(0, count, _BATCH):
        # Log-uniform ranks have a density of 1 / rank.
        ranks = _VOCABULARY ** generator.random((_BATCH, _TITLE_WORDS + _TEXT_WORDS))
        for row in words[ranks.astype(int)][: count - start].tolist():
            yield Passage(" ".join(row[:_TITLE_WORDS]), " ".join(row[_TITLE_WORDS:]))


if __name__ == "__main__":
    print(json.dumps(run()))
