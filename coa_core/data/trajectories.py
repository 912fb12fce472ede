"""The table of trajectories: a row for each run of the teacher, and for each imported one."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import polars as pl

from coa_core.rollouts.tags import ROLE_TAGS, Block
from coa_core.types import Problem

IMPORTED = "imported"  # the outcome of a trajectory made elsewhere, which has no gold answer
COUNTS = ("attempt", "prompt_tokens", "uncached_tokens", "generated_tokens", "calls", "tool_calls")
SCHEMA = pl.Schema(
    {
        **dict.fromkeys(("id", "question", "kind", "domain", "difficulty"), pl.String()),
        **dict.fromkeys(("outcome", "response"), pl.String()),
        "blocks": pl.List(pl.Struct({"tag": pl.String, "text": pl.String})),
        "tools": pl.List(pl.String),
        **dict.fromkeys(COUNTS, pl.Int64()),
    }
)

BLOCKS = pl.col("blocks")
TAG, TEXT = pl.element().struct["tag"], pl.element().struct["text"]
CALLS = BLOCKS.list.filter(~TAG.is_in([*ROLE_TAGS, "observation"]))


def imported_row(problem: Problem, blocks: Sequence[Block]) -> dict[str, Any]:
    row = {"difficulty": "", "outcome": IMPORTED, "response": str(blocks[-1]), "tools": []}
    return (
        asdict(problem) | row | dict.fromkeys(COUNTS, 0) | {"blocks": [b._asdict() for b in blocks]}
    )


def tool_tags() -> pl.Expr:
    return CALLS.list.eval(TAG).list.unique(maintain_order=True)
