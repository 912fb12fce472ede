"""The line with which a stage ends, so that a long run shows its results as they come."""

from collections.abc import Callable, Mapping
from typing import Any

from coa_core.evaluation.sample_size import FEWEST_TASKS, is_enough, too_few
from coa_core.report.headlines import shown_scores
from coa_core.report.tables import made_note, percent
from coa_core.runtime import paths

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
        f"the student learnt from {found['rows']:,} runs in {found['updates']:,} updates; "
        f"{_on_dev(found)}. "
        'Try it: coa ask --model sft "your question"'
    )


def _rl(found: Metrics) -> str:
    made = f"{found['updates']:,} updates from {found['episodes']:,} episodes"
    return f"{made}; {_on_dev(found)}."


def _comas(found: Metrics) -> str:
    agents = "".join(f"; for {name}, {_on_dev(each)}" for name, each in found["dev"].items())
    return f"{found['updates']:,} updates{agents}."


def _on_dev(checked: Metrics) -> str:
    if "dev_gain" not in checked:
        return "nothing was checked on dev, so the last weights are handed on and may be worse"
    before, gap = checked["dev_at_start"], checked["dev_gain"]
    kept = ", and the starting weights are handed on" * (not checked["best_step"])
    if not is_enough(gap["n"]):
        return f"{gap['n']:,} dev tasks are too few to show a change ({FEWEST_TASKS} would){kept}"
    made = ", which is model-labelled," * bool(checked.get("model_labelled"))
    line = f"dev{made} went from {percent(before)} to {percent(before + gap['difference'])}"
    if gap["ci_low"] <= 0 <= gap["ci_high"]:
        line += f", but {gap['n']:,} dev tasks are too few to tell that from chance"
    return line + kept


def _accuracies(scores: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {percent(share)}" for name, share in scores.items()) + "."


def _evaluate(found: Metrics) -> str:
    if not (shown := shown_scores(found)):
        return too_few(max(row["n"] for row in found.values()))
    scores = _accuracies({name: row["accuracy"] for name, row in shown.items()})
    return " ".join([scores, *made_note(found)])


def _bench(found: Metrics) -> str:
    if not is_enough(tasks := max(row["n"] for row in found.values())):
        return too_few(tasks)
    return "at answering, " + _accuracies({name: row["qa"] for name, row in found.items()})


def _audit(found: Metrics) -> str:
    if not is_enough(solutions := found["after"]["n"]):
        return too_few(solutions, "solutions")
    return (
        f"agent{found['agent']} is the best on dev, and the reward is {found['after']['verdict']}."
    )


def _design(found: Metrics) -> str:
    return next(row["advice"] for row in found.values() if row["saved"])


# By stage, a metric that it has only if it did any work, and its line.
_LINES: dict[str, tuple[str, Callable[[Metrics], str]]] = {
    "synthesize": (
        "tasks",
        lambda m: (
            f"{m['tasks']:,} model-labelled tasks were kept of {m['drafts']:,} drafts. Read them "
            f"in {paths.MADE.with_suffix('.jsonl')}"
        ),
    ),
    "prepare": ("tasks", _prepare),
    "generate": ("solved", _generate),
    "filter": ("kept", lambda m: f"{m['kept']:,} of {m['trajectories']:,} runs were kept."),
    "sft": ("rows", _sft),
    "rl": ("episodes", _rl),
    "comas": ("dev", _comas),
    "comas_audit": ("after", _audit),
    "evaluate": ("", _evaluate),
    "xmas_bench": ("", _bench),
    "xmas_design": ("single", _design),
}


def achieved(stage: str, metrics: Metrics) -> str | None:
    """None for the report, which prints a table of its own."""
    if stage not in _LINES:
        return None
    needed, line = _LINES[stage]
    worked = needed in metrics if needed else bool(metrics)
    return f"{stage}: {line(metrics) if worked else 'there was nothing to do.'}"
