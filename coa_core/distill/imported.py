"""Imported trajectories, respelt for the tools that this workspace has."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from coa_core.data.tables import read_parts
from coa_core.data.trajectories import SCHEMA
from coa_core.rollouts.tags import ROLE_TAGS, SUPPLIED, TOOL_TAGS
from coa_core.rollouts.toolbox import ToolSpec, specs_of, stored_specs
from coa_core.runtime import paths

log = logging.getLogger(__name__)


def imported_runs(ours: Sequence[ToolSpec], system: str) -> Iterator[pl.DataFrame]:
    """Each is prompted with this workspace's tools, and any other that it calls."""
    lacking, prompts = set[str](), set[int]()
    for part in read_parts(paths.table("prepare", "imported")):
        rows = [_respelt(row, ours) for row in part.iter_rows(named=True)]
        lacking.update(*(row["tools"][len(ours) :] for row in rows))
        prompts.update(
            hash(row["system"]) for row in rows if (row.get("system") or system) != system
        )
        yield pl.DataFrame(rows, schema=SCHEMA)
    if lacking:
        log.warning(
            "Imported trajectories call %s, which the student will not have. Map their names with "
            "the source's `tools`, or add them in tools.custom.",
            ", ".join(sorted(lacking)),
        )
    if prompts:
        log.warning(
            "Imported trajectories are trained with their own system prompts, of which %d differ "
            "from agent.system. The trained agent gets only agent.system, so put yours there.",
            len(prompts),
        )


def _respelt(row: dict[str, Any], ours: Sequence[ToolSpec]) -> dict[str, Any]:
    theirs, specs = {spec.name: spec for spec in specs_of(row)}, {spec.name: spec for spec in ours}
    for block in row["blocks"]:
        if (tag := block["tag"]) not in (*ROLE_TAGS, *SUPPLIED):
            given = theirs.get(tag)
            spec = specs.setdefault(tag, given or ToolSpec.of_text(tag))
            if given and tag not in TOOL_TAGS:
                block["text"] = spec.text(given.arguments(block["text"]))
    return row | {"tools": list(specs), "specs": stored_specs(specs.values())}
