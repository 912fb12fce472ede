"""Scores as text, for the terminal and for the page's filters."""

from collections.abc import Mapping, Sequence
from typing import Any

_TOKENS = ("tokens", "uncached_tokens", "generated_tokens")


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"


def interval(row: Mapping[str, float]) -> str:
    return f"{100 * row['ci_low']:.1f} to {100 * row['ci_high']:.1f}"


def gain(gap: Mapping[str, float]) -> str:
    return f"{100 * gap['difference']:+.1f} points ({interval(gap)})"


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Lays out a table with the first column aligned left, and the others right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "   ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    )


def score_table(scores: Mapping[str, Mapping[str, Any]]) -> str:
    rows = [["model", "accuracy", "95% interval", "n", "tokens/task", "uncached", "generated"]]
    for name, row in scores.items():
        tokens = (f"{row[f'{key}_per_task']:,.0f}" for key in _TOKENS)
        rows.append([name, percent(row["accuracy"]), interval(row), str(row["n"]), *tokens])
    return "\n".join([aligned(rows), *made_note(scores)])


def made_note(scores: Mapping[str, Mapping[str, Any]]) -> list[str]:
    note = (
        "These tasks are model-labelled, and are kept only if the teacher solves them, so the "
        "scores may flatter. Questions that people wrote, as a `use: test` source, would tell."
    )
    return [note] * any(row.get("model_labelled") for row in scores.values())


def agreement_note(scores: Mapping[str, Any]) -> list[str]:
    """Says what accuracy means on the decisions of a log, and gives its parts."""
    found = {name: row["agreement"] for name, row in scores.items() if "agreement" in row}
    if not found:
        return []
    same = ", ".join(f"{name} {percent(each['same_tools'])}" for name, each in found.items())
    return [
        "This measures agreement with the logged agent, not success: a decision is right if it has "
        "the same tools and arguments, or rightly none. The words of a reply are not judged.",
        f"The same tools, whatever the arguments: {same}. A model that never calls a tool would "
        f"score {percent(next(iter(found.values()))['never_calling'])}.",
    ]
