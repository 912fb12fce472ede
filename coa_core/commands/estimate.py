"""From a few runs of the teacher to the calls, tokens, money and time of all its runs."""

import math
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import polars as pl

from coa_core.commands.episodes import KEPT
from coa_core.data.tables import read_table
from coa_core.models.remote.endpoint import Endpoint, Price
from coa_core.report.tables import aligned
from coa_core.runtime import paths

_COUNTS = {
    "calls": "calls",
    "prompt_tokens": "prompt tokens",
    "uncached_tokens": "uncached",
    "generated_tokens": "generated",
}


def estimate(runs: pl.DataFrame, params: Mapping[str, Any]) -> str:
    """`runs` are rows of trajectories with their `reason`, and when they `started` and `ended`."""
    runs = runs.filter(pl.col("outcome") != "outage").with_columns(
        runs=1,
        right=pl.col("outcome") == "right",
        kept=pl.col("reason") == KEPT,
        seconds=pl.col("ended") - pl.col("started"),
    )
    figures = runs.select("domain", pl.col("runs", "right", "kept", "seconds", *_COUNTS))
    totals = {name: _total(figures, tasks) for name, tasks in _planned(runs, params).items()}
    teacher = params["generate"].teacher
    models = list(dict.fromkeys([teacher.model, *teacher.roles.values()]))
    prices = [_price(model, params["xmas_bench"].xmas) for model in models]
    tried, took = figures.drop("domain").sum().row(0, named=True), _elapsed(runs)

    rows = [["", "runs", *_COUNTS.values(), "money", "time"]]
    for name, total in ({"this try": tried} | totals).items():
        seconds = took if total is tried else _seconds(total, models, took / len(runs))
        counts = (f"{total[key]:,.0f}" for key in ("runs", *_COUNTS))
        rows.append([name, *counts, _money(total, prices), str(timedelta(seconds=round(seconds)))])
    lines = [f"Of {len(runs)} runs, {tried['right']} were right and {tried['kept']} would be kept."]
    if "generate" in totals:
        lines[0] += f" At that rate generate gives {totals['generate']['kept']:,.0f} trajectories."
    lines += ["", aligned(rows), "", "These figures are rough. A larger -n makes them firmer."]
    if None in prices:
        lines.append("For money, give each endpoint `price: {input, output}` for a million tokens.")
    if any(isinstance(model, str) for model in models):
        lines.append("A local model is faster than this in the stage, where its batches are full.")
    else:
        lines.append("A reply that came from the cache took no time here.")
    return "\n".join(lines)


def _planned(runs: pl.DataFrame, params: Mapping[str, Any]) -> dict[str, dict[str, float]]:
    """For each stage that runs the teacher, its runs in each domain."""
    generate, evaluate, planned = params["generate"].generate, params["evaluate"].evaluate, {}
    if generate.enabled:
        again = 1 - int(runs["right"].sum()) / len(runs) if generate.until_right else 1
        attempts = sum(again**earlier for earlier in range(generate.attempts))
        planned["generate"] = {domain: n * attempts for domain, n in _sizes("sft").items()}
    if "teacher" in evaluate.models:
        most = evaluate.teacher_tasks or math.inf
        planned["evaluate"] = {d: min(n, most) for d, n in _sizes(evaluate.split).items()}
    return planned


def _sizes(split: str) -> dict[str, float]:
    return dict(read_table(paths.split(split), "domain")["domain"].value_counts().rows())


def _total(figures: pl.DataFrame, planned: Mapping[str, float]) -> dict[str, float]:
    """A domain's runs are taken to be like its tried ones, or like all if none was tried."""
    total = dict.fromkeys(figures.drop("domain").columns, 0.0)
    for domain, number in planned.items():
        like = figures.filter(domain=domain) if domain in figures["domain"] else figures
        for key, mean in like.drop("domain").mean().row(0, named=True).items():
            total[key] += number * mean
    return total


def _elapsed(runs: pl.DataFrame) -> float:
    return runs.select(pl.col("ended").max() - pl.col("started").min()).item()


def _seconds(total: Mapping[str, float], models: list[str | Endpoint], each: float) -> float:
    """Endpoints work on as many runs at once as they allow. A local model keeps its pace."""
    limits = [model.concurrency for model in models if isinstance(model, Endpoint)]
    if len(limits) < len(models) or not total["runs"]:
        return total["runs"] * each
    return total["seconds"] / min(total["runs"], *limits)


def _price(model: str | Endpoint, pool: Any) -> Price | None:
    """Its own, or that of the same model in the X-MAS pool. A local model is otherwise free."""
    if isinstance(model, Endpoint) and model.price:
        return model.price
    for name, price in pool.prices.items():
        if _identity(pool.pool.get(name)) == _identity(model):
            return price
    return Price(input=0, output=0) if isinstance(model, str) else None


def _identity(model: object) -> object:
    return (model.url, model.model) if isinstance(model, Endpoint) else model


def _money(total: Mapping[str, float], prices: list[Price | None]) -> str:
    """Tokens are not counted by role, so models with different prices give a range."""
    sums = [each.of(total["prompt_tokens"], total["generated_tokens"]) for each in prices if each]
    if len(sums) < len(prices):
        return "unknown"
    ends = (f"{x:.2g}" if 0 < x < 0.1 else f"{x:,.2f}" for x in (min(sums), max(sums)))
    return " to ".join(dict.fromkeys(ends))
