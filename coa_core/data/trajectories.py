"""The table of trajectories: a row for each run of the teacher, and for each imported one."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from coa_core.rollouts.tags import ROLE_TAGS, SUPPLIED, Block
from coa_core.rollouts.toolbox import ToolSpec, stored_specs
from coa_core.types import Problem

IMPORTED = "imported"  # the outcome of a trajectory made elsewhere, which has no gold answer
# The outcomes of a run on an unlabelled question.
MODEL_LABELLED, UNCONFIRMED = "model_labelled", "unconfirmed"
COUNTS = ("attempt", "prompt_tokens", "uncached_tokens", "generated_tokens", "calls", "tool_calls")
SCHEMA = pl.Schema(
    {
        **dict.fromkeys(("id", "question", "kind", "domain", "difficulty"), pl.String()),
        **dict.fromkeys(("outcome", "response"), pl.String()),
        "blocks": pl.List(pl.Struct({"tag": pl.String, "text": pl.String})),
        "tools": pl.List(pl.String),
        **dict.fromkeys(COUNTS, pl.Int64()),
        "specs": pl.String(),  # JSON. Version 0.2.0 wrote neither this column nor the next.
        "system": pl.String(),  # an imported log's own prompt
    }
)

BLOCKS = pl.col("blocks")
TAG, TEXT = pl.element().struct["tag"], pl.element().struct["text"]
CALLS = BLOCKS.list.filter(~TAG.is_in([*ROLE_TAGS, *SUPPLIED]))


def imported_row(
    problem: Problem, blocks: Sequence[Block], system: str, specs: Sequence[ToolSpec]
) -> dict[str, Any]:
    row: dict[str, Any] = {
        "difficulty": "",
        "outcome": IMPORTED,
        "response": str(blocks[-1]),
        "tools": [],
    }
    row |= {"blocks": [b._asdict() for b in blocks], "specs": stored_specs(specs), "system": system}
    return problem.row | row | dict.fromkeys(COUNTS, 0)
