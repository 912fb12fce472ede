"""`coa show`: a stage's episodes, from its tables or from what it has saved so far."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import polars as pl

from coa_core.commands.options import (
    Shown,
    given,
)
from coa_core.commands.terminal import one_line, print_block
from coa_core.data.tables import read_parts
from coa_core.distill.filters import FilterSettings, apply_filters, trimmed
from coa_core.evaluation.journal import finished_rows
from coa_core.params import read_params
from coa_core.report.episodes import blocks_of
from coa_core.runtime import paths
from coa_core.stages import StageName
from coa_core.stages.generate import finished_runs
from coa_core.system.errors import UserError
from coa_core.system.sealed import is_whole

_COUNTED = ("model", "domain", "outcome", "reason")
_MOST_VALUES = 20  # of one column, in its line of counts
KEPT = "kept"  # in the place of a reason for dropping
_TABLES = {
    "generate": ("trajectories",),
    "filter": ("kept", "dropped"),
    "rl": ("episodes",),
    "comas_audit": ("solutions",),
    "evaluate": ("episodes",),
    "xmas_bench": ("answers",),
    "xmas_design": ("answers",),
}


def show(
    stage: StageName,
    /,
    *,
    count: Shown = 5,
    outcome: str | None = None,
    reason: str | None = None,
    model: str | None = None,
    domain: str | None = None,
    id: str | None = None,
) -> None:
    """Counts the episodes that match, and prints the first few.

    Args:
        count: The number of episodes to print.
        outcome: Such as right, wrong, truncated or malformed.
        reason: Why the filter drops a run, or `kept`.
        model: Only the episodes of this model or team.
        domain: Only the tasks of this domain.
        id: Only this task.
    """
    wanted = given(outcome=outcome, reason=reason, model=model, domain=domain, id=id)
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


def is_finished(stage: str) -> bool:
    """DVC deletes a stage's metrics before it runs, and the stage writes them last."""
    return (paths.METRICS / f"{stage}.json").is_file()


def with_verdicts(runs: pl.DataFrame, settings: FilterSettings, seed: int) -> pl.DataFrame:
    """The teacher's runs, each with the `reason` that the filter's rules would drop it for."""
    judged = apply_filters(trimmed(runs), settings, seed)
    return runs.with_columns(judged["weight"], judged["reason"].fill_null(KEPT))


def episodes_of(stage: str) -> Iterator[pl.DataFrame]:
    """Yields parts, so that a large run is never in memory. Nothing is written or locked."""
    params: Any = read_params()["filter"]
    if stage not in _TABLES:
        raise UserError(f"{stage} stores no episodes. Name one of {', '.join(_TABLES)}.")
    if stage == "filter" and not is_finished(stage):
        stage = "generate"
    for part in _stored(stage) if is_finished(stage) else _saved(stage):
        if part.is_empty():
            continue
        if stage == "generate":
            part = with_verdicts(part, params.filter, params.seed)
        elif stage == "filter" and "reason" not in part:
            part = part.with_columns(reason=pl.lit(KEPT))
        yield part


def _stored(stage: str) -> Iterator[pl.DataFrame]:
    for name in _TABLES[stage]:
        if (path := paths.table(stage, name)).exists():  # a stage that is off writes none
            for part in read_parts(path):
                yield part.rename({"team": "model", "moment": "model"}, strict=False)


def _saved(stage: str) -> Iterable[pl.DataFrame]:
    if stage == "generate":
        tools = pl.lit(["any"] * _has_tools(), dtype=pl.List(pl.String))  # for the filter's rules
        return (part.with_columns(tools=tools) for part in finished_runs())
    if stage == "evaluate":  # its labels name each job's models, as in "base, plain, sft=rl"
        names = pl.col("label").str.split(", ").list.get("job", null_on_oob=True)
        model = pl.coalesce(names, "label").str.split("=")
        parts = finished_rows(paths.RESUME / stage)
        return (part.with_columns(model=model).explode("model") for part in parts)
    if stage != "rl":
        return finished_rows(paths.RESUME / stage)
    folders = sorted(paths.RESUME.glob("rl/*/shown"), key=lambda folder: folder.stat().st_mtime)
    files = sorted(folders[-1].glob("*.parquet")) if folders else []
    return (pl.read_parquet(file, glob=False) for file in files if is_whole(file))


def _has_tools() -> bool:
    params: Any = read_params()["generate"]
    tools, indexed = params.tools, (paths.INDEX / "meta.json").is_file()
    searches = tools.wiki and (tools.retrieve_url or indexed)
    return bool(
        searches or tools.python or tools.web or tools.custom or tools.mcp or tools.environment
    )
