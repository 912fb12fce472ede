"""The results as one HTML page, and as a table for the terminal."""

from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined

FEW = 30  # below this many items, X-MAS figures only show the mechanism


@dataclass(frozen=True)
class Results:
    metrics: dict[str, Any]  # by stage
    notes: dict[str, str]  # why a training stage did not train
    grid: list[dict[str, Any]]


def render_page(results: Results) -> str:
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters |= {"percent": _percent, "interval": _interval}
    template = files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(**vars(results), few=FEW)


def render_table(results: Results) -> str:
    lines = [f"{'model':<8}{'accuracy':>10}{'95% interval':>18}{'n':>6}{'tokens/task':>13}"]
    for name, row in results.metrics["evaluate"].items():
        note = f"  not trained: {results.notes[name]}" if results.notes.get(name) else ""
        lines.append(
            f"{name:<8}{_percent(row['accuracy']):>10}{_interval(row):>18}"
            f"{row['n']:>6}{row['tokens_per_task']:>13,.0f}{note}"
        )
    return "\n".join(lines)


def _percent(share: float) -> str:
    return f"{share:.1%}"


def _interval(row: dict[str, float]) -> str:
    return f"{100 * row['ci_low']:.1f} to {100 * row['ci_high']:.1f}"
