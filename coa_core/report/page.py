"""The results as one HTML page, and as a table for the terminal."""

import base64
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import polars as pl
from jinja2 import Environment, FunctionLoader

from coa_core.report import plots
from coa_core.report.episodes import Shown

FEW = 30  # below this many items, X-MAS figures only show the mechanism


@dataclass(frozen=True)
class Results:
    metrics: dict[str, Any]  # by stage
    notes: dict[str, str]  # why a training stage did not train
    curves: dict[str, pl.DataFrame]
    grid: pl.DataFrame | None
    shown: Shown
    origins: Mapping[str, Any]  # by stage


def render_page(results: Results) -> str:
    environment = Environment(loader=FunctionLoader(_asset), autoescape=True, trim_blocks=True)
    environment.filters |= {"percent": _percent, "interval": _interval, "gain": _gain}
    environment.filters |= {"count": "{:,.0f}".format}
    script = _asset("viewer.js")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return environment.get_template("page.html").render(
        **vars(results), plots=plots, few=FEW, script=script, script_digest=digest
    )


def render_table(results: Results) -> str:
    teams = results.metrics["xmas_design"]
    rows = results.metrics["evaluate"] | {f"team {name}": row for name, row in teams.items()}
    lines = [f"{'model':<16}{'accuracy':>10}{'95% interval':>18}{'n':>6}{'tokens/task':>13}"]
    for name, row in rows.items():
        note = f"  not trained: {results.notes[name]}" if results.notes.get(name) else ""
        lines.append(
            f"{name:<16}{_percent(row['accuracy']):>10}{_interval(row):>18}"
            f"{row['n']:>6}{row['tokens_per_task']:>13,.0f}{note}"
        )
    return "\n".join(lines)


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"


def _interval(row: Mapping[str, float]) -> str:
    return f"{100 * row['ci_low']:.1f} to {100 * row['ci_high']:.1f}"


def _gain(gap: Mapping[str, float]) -> str:
    return f"{100 * gap['difference']:+.1f} points ({_interval(gap)})"
