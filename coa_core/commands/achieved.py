"""The line with which a stage ends, so that a long run shows its results as they come."""

from collections.abc import Callable, Mapping
from typing import Any

from coa_core.report.tables import percent

Metrics = Mapping[str, Any]


def _prepare(found: Metrics) -> str:
    tasks = ", ".join(f"{count:,} {name}" for name, count in found["tasks"].items())
    return f"{tasks} tasks, and {found['passages']:,} passages."


def _generate(found: Metrics) -> str:
    solved = f"the teacher solved {found['solved']:,} of {found['n']:,} tasks"
    return (
        f"{solved}, and {found['imported']:,} runs were imported."
        if found["imported"]
        else f"{solved}."
    )


def _sft(found: Metrics) -> str:
    return (
        f"the student learnt from {found['rows']:,} runs in {found['updates']:,} updates. "
        'Try it: coa ask --model sft "your question"'
    )


def _rl(found: Metrics) -> str:
    made = f"{found['updates']:,} updates from {found['episodes']:,} episodes"
    return f"{made}; dev {_moved(found)}." if "dev_accuracy" in found else f"{made}."


def _comas(found: Metrics) -> str:
    agents = "".join(f"; {name} on dev {_moved(each)}" for name, each in found["dev"].items())
    return f"{found['updates']:,} updates{agents}."


def _moved(checked: Metrics) -> str:
    return f"went from {percent(checked['dev_at_start'])} to {percent(checked['dev_accuracy'])}"


def _accuracies(scores: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {percent(share)}" for name, share in scores.items()) + "."


def _design(found: Metrics) -> str:
    name, row = next((name, row) for name, row in found.items() if row["saved"])
    verdict = (
        f"use the single model, {row['model']}"
        if name == "single"
        else f"{name} is {row['verdict']}"
    )
    return f"{verdict}, with {percent(row['accuracy'])} right."


# By stage, a metric that it has only if it did any work, and its line.
_LINES: dict[str, tuple[str, Callable[[Metrics], str]]] = {
    "prepare": ("tasks", _prepare),
    "generate": ("solved", _generate),
    "filter": ("kept", lambda m: f"{m['kept']:,} of {m['trajectories']:,} runs were kept."),
    "sft": ("rows", _sft),
    "rl": ("episodes", _rl),
    "comas": ("dev", _comas),
    "comas_audit": (
        "after",
        lambda m: (
            f"agent{m['agent']} is the best on dev, and the reward is {m['after']['verdict']}."
        ),
    ),
    "evaluate": ("", lambda m: _accuracies({name: row["accuracy"] for name, row in m.items()})),
    "xmas_bench": (
        "",
        lambda m: "at answering, " + _accuracies({n: r["qa"] for n, r in m.items()}),
    ),
    "xmas_design": ("single", _design),
}


def achieved(stage: str, metrics: Metrics) -> str | None:
    """None for the report, which prints a table of its own."""
    if stage not in _LINES:
        return None
    needed, line = _LINES[stage]
    worked = needed in metrics if needed else bool(metrics)
    return f"{stage}: {line(metrics) if worked else 'there was nothing to do.'}"
