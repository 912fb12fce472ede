"""Where `coa show` finds a stage's episodes: in its tables, or in what it has saved so far."""

from collections.abc import Iterable, Iterator
from typing import Any

import polars as pl

from coa_core.data.tables import read_parts
from coa_core.distill.filters import FilterSettings, apply_filters
from coa_core.distill.trimming import trimmed
from coa_core.evaluation.journal import finished_rows
from coa_core.params import read_params
from coa_core.runtime import paths
from coa_core.stages.generate import finished_runs
from coa_core.system.errors import UserError
from coa_core.system.sealed import is_whole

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


def is_finished(stage: str) -> bool:
    """DVC deletes a stage's metrics before it runs, and the stage writes them last."""
    return (paths.METRICS / f"{stage}.json").is_file()


def with_verdicts(runs: pl.DataFrame, settings: FilterSettings, seed: int) -> pl.DataFrame:
    """The teacher's runs, each with the `reason` that the filter's rules would drop it for."""
    judged = apply_filters(trimmed(runs), settings, seed)
    return runs.with_columns(judged["weight"], judged["reason"].fill_null(KEPT))


def episodes_of(stage: str) -> Iterator[pl.DataFrame]:
    """In parts, so that a large run is never in memory. Nothing is written or locked."""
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
