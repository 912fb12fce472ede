"""`coa show`: a stage's episodes in the terminal, counted and then a few of them in full."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import polars as pl

from coa_core.commands.episodes import episodes_of, is_finished
from coa_core.commands.terminal import one_line, print_block
from coa_core.report.episodes import blocks_of
from coa_core.system.errors import UserError

_COUNTED = ("model", "domain", "outcome", "reason")
_MOST_VALUES = 20  # of one column, in its line of counts


def show(stage: str, wanted: Mapping[str, str], count: int) -> None:
    """`wanted` gives the value that a column must have."""
    everything = {key: Counter[str]() for key in _COUNTED}
    matching = {key: Counter[str]() for key in _COUNTED}
    chosen: list[dict[str, Any]] = []
    for part in episodes_of(stage):
        if missing := sorted(wanted.keys() - part.columns):
            raise UserError(f"The episodes of {stage} have no {missing[0]}. Drop --{missing[0]}.")
        matches = part.filter(pl.lit(True), **wanted)
        for key in set(_COUNTED) & set(part.columns):
            everything[key].update(part[key])
            matching[key].update(matches[key])
        chosen += matches.head(count - len(chosen)).to_dicts()

    total, found = everything["outcome"].total(), matching["outcome"].total()
    if not total:
        why = "stored no episodes" if is_finished(stage) else "has not finished an episode yet"
        print(f"{stage} {why}.")
        return
    state = "" if is_finished(stage) else " so far (it has not finished)"
    matched = f", of which {found:,} match{'es' * (found == 1)}" * bool(wanted)
    print(f"{stage} has {total:,} episode{'s' * (total > 1)}{state}{matched}")
    for key, counts in (matching if found else everything).items():
        values = [f"{one_line(value, 40)} {n:,}" for value, n in counts.most_common(_MOST_VALUES)]
        if values:
            print_block(key, ", ".join(values + ["…"] * (len(counts) > _MOST_VALUES)))
    for row in chosen:
        _print_episode(row)
    if 0 < len(chosen) < found:
        print(f"\nThat is {len(chosen)} of {found:,}. Raise -n for more.")


def _print_episode(row: Mapping[str, Any]) -> None:
    facts = [row["id"], *(row.get(key) for key in (*_COUNTED, "function"))]
    facts += [f"{key} {row[key]:g}" for key in ("step", "reward") if row.get(key) is not None]
    print("\n" + " · ".join(one_line(fact, 80) for fact in facts if fact))
    print_block("question", row["question"])
    for tag, text, _ in blocks_of(row):
        print_block(tag or "text", text)
