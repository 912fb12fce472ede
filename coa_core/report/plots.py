"""Each plot is a data URL of an SVG image, in which no script could run."""

import base64
import io
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from itertools import cycle
from typing import Any, ParamSpec

import matplotlib
import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import (
    LogLocator,
    MaxNLocator,
    NullFormatter,
    PercentFormatter,
    StrMethodFormatter,
)

P = ParamSpec("P")
Scores = Mapping[str, Mapping[str, Any]]

_COLOURS = ("#2f6fb2", "#d9822b", "#2e8b63", "#8a5cb8", "#c2453f", "#6b7683")
_MODELS = dict(zip(("rl", "teacher", "sft", "comas", "plain", "base"), _COLOURS, strict=True))
_MODELS["teacher_plain"] = "#8c6d31"
_MAX_POINTS = 400  # in one curve
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "report",
    "text.parse_math": False,  # names come from users
    "font.size": 10,
    "axes.titlesize": 11,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=_COLOURS),
    "legend.frameon": False,
    "legend.fontsize": 9,
    "figure.constrained_layout.use": True,
}


def _image(draw: Callable[P, Figure]) -> Callable[P, str]:
    @wraps(draw)
    def drawn(*args: P.args, **kwargs: P.kwargs) -> str:
        with matplotlib.rc_context(_STYLE):
            draw(*args, **kwargs).savefig(
                svg := io.BytesIO(), format="svg", metadata={"Date": None}
            )
        return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"

    return drawn


def _name(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text[:28]) + "…" * (len(text) > 28)


def _point(
    axes: Axes, x: float, row: Mapping[str, Any], colour: str, marker: str = "o", **more: Any
) -> None:
    reach = [[row["accuracy"] - row["ci_low"]], [row["ci_high"] - row["accuracy"]]]
    axes.errorbar(x, row["accuracy"], np.abs(reach), fmt=marker, color=colour, capsize=3, **more)
    axes.set_ylim(-0.03, 1.03)
    axes.yaxis.set_major_formatter(PercentFormatter(1))


@_image
def accuracy(scores: Scores) -> Figure:
    figure = Figure((10, 3.1))
    by_model, by_cost = figure.subplots(1, 2, sharey=True)
    for place, (name, row) in enumerate(scores.items()):
        by_model.bar(place, row["accuracy"], 0.6, color=_MODELS[name], alpha=0.3)
        _point(by_model, place, row, _MODELS[name])
        _point(by_cost, row["tokens_per_task"], row, _MODELS[name], label=name)
    by_model.set_xticks(range(len(scores)), list(scores))
    by_model.set_title("Accuracy, with 95% intervals")
    by_cost.set(title="Accuracy against tokens a task", xlim=(0, None))
    by_cost.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return figure


@_image
def funnel(domains: Scores) -> Figure:
    figure = Figure((10, 1.1 + 0.35 * len(domains)))
    axes, rows = figure.subplots(), list(domains.values())
    parts = {"kept": [row["kept"] for row in rows]}
    parts |= {f"dropped: {name}": [r["dropped"][name] for r in rows] for name in rows[0]["dropped"]}
    left = np.zeros(len(rows))
    for (label, counts), colour in zip(parts.items(), cycle((2, 3, 5, 4, 1))):
        bars = axes.barh(range(len(rows)), counts, 0.7, left, label=label, color=_COLOURS[colour])
        axes.bar_label(bars, [str(n or "") for n in counts], label_type="center", color="white")
        left += counts
    axes.set_yticks(range(len(rows)), list(map(_name, domains)))
    axes.invert_yaxis()
    figure.legend(loc="outside upper left", ncols=len(parts))
    return figure


@_image
def curves(curve: pl.DataFrame, panels: Mapping[str, Sequence[str]]) -> Figure:
    """Draws a panel for each title with any of its columns. Long curves are averaged in bins."""
    shown = {title: [c for c in columns if c in curve] for title, columns in panels.items()}
    shown = {title: columns for title, columns in shown.items() if columns}
    size = -(-len(curve) // _MAX_POINTS)
    curve = curve.group_by(pl.int_range(pl.len()).alias("bin") // size, maintain_order=True).mean()
    rows = -(-len(shown) // 3)
    figure = Figure((10, 2.6 * rows))
    for place, (title, columns) in enumerate(shown.items(), 1):
        axes = figure.add_subplot(rows, min(3, len(shown)), place, title=title, xlabel="step")
        for column in columns:
            points = curve["step", column].drop_nulls()
            axes.plot(*points, marker="o" if len(points) <= 12 else "", markersize=4, label=column)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        if len(columns) > 1:
            axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.3), ncols=2, columnspacing=1)
    return figure


@_image
def heat_map(grid: pl.DataFrame) -> Figure:
    models, functions = (
        grid[key].unique(maintain_order=True).to_list() for key in ("model", "function")
    )
    domains = grid.partition_by("domain", maintain_order=True)[:12]
    rows = -(-len(domains) // 3)
    figure = Figure((10, rows * (1.2 + 0.33 * len(models))))
    for place, cells in enumerate(domains):
        axes = figure.add_subplot(
            rows, min(3, len(domains)), place + 1, title=_name(cells["domain"][0])
        )
        values = np.full((len(models), len(functions)), np.nan)
        for model, function, share in cells["model", "function", "accuracy"].rows():
            values[at := (models.index(model), functions.index(function))] = share
            ink = "white" if share > 0.55 else "black"
            axes.text(at[1], at[0], f"{100 * share:.0f}", ha="center", va="center", color=ink)
        edges = (np.arange(len(each) + 1) - 0.5 for each in (functions, models))
        axes.pcolormesh(*edges, values, cmap="Blues", vmin=0, vmax=1)
        axes.set_xticks(range(len(functions)), functions, rotation=30, ha="right")
        axes.set_yticks(range(len(models)), [_name(m) * (place % 3 == 0) for m in models])
        axes.invert_yaxis()
    return figure


@_image
def frontier(search: pl.DataFrame, ceiling: float, unit: str) -> Figure:
    figure = Figure((10, 3.8))
    axes = figure.add_subplot(title=f"On dev: accuracy against {unit} a question")
    front = search.filter("on_frontier").sort("cost_per_task")
    others = search.filter(~pl.col("on_frontier"))["cost_per_task", "accuracy"]
    axes.plot(*others, "o", color="grey", mfc="none", label="below the frontier")
    axes.step(
        *front["cost_per_task", "accuracy"], "o-", where="post", color=_COLOURS[0], label="frontier"
    )
    for name, cost, accuracy in front["system", "cost_per_task", "accuracy"].rows():
        axes.annotate(
            _name(name), (cost, accuracy), (4, -12), textcoords="offset points", fontsize=8
        )
    axes.axhline(ceiling, color="black", linestyle=":", label="some member was right")
    _cost_axis(axes, (search["cost_per_task"] > 0).all())
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    return figure


@_image
def teams(design: Scores) -> Figure:
    sizes = {name: row["by_pool_size"] for name, row in design.items() if "by_pool_size" in row}
    figure = Figure((10, 3.4))
    axes = figure.add_subplot(1, 3 if sizes else 1, (1, 2 if sizes else 1))
    single = design["single"]
    axes.set_title(f"On test: accuracy against {single.get('cost_unit', 'cost')} a question")
    for number, (name, row) in enumerate(design.items()):
        colour = _COLOURS[-1 if name == "single" else number % 5]
        _point(axes, row["cost_per_task"], row, colour, label=_name(name))
        for rival, marker in (("one_model", "s"), ("voting", "^")):
            if rival not in row:
                continue
            axes.plot(
                row[rival]["cost_per_task"],
                row[rival]["accuracy"],
                marker,
                color=colour,
                mfc="none",
            )
    for marker, label in (("s", "with one model"), ("^", "voting")):
        axes.plot([], [], marker, color="black", mfc="none", label=label)
    _cost_axis(axes, single["cost_per_task"] > 0)
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    for name, by_size in sizes.items():
        axes = figure.add_subplot(1, 3, 3, title=f"{_name(name)}, by pool size")
        for size, row in by_size.items():
            _point(axes, int(size), row, _COLOURS[0])
        axes.set_xticks(list(map(int, by_size)))
    return figure


def _cost_axis(axes: Axes, is_log: bool) -> None:
    """Labels its ticks with plain numbers, since no text of a plot is read as mathematics."""
    if is_log:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set(major_formatter=StrMethodFormatter("{x:,g}"), minor_formatter=NullFormatter())
