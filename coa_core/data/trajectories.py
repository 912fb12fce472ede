"""The table of trajectories: a row for each run of the teacher, and for each imported one."""

import polars as pl

from coa_core.rollouts.tags import ROLE_TAGS, SUPPLIED

IMPORTED = "imported"  # the outcome of a trajectory made elsewhere, which has no gold answer
LOW_REWARD, NOTHING_TO_LEARN = "low_reward", "nothing_to_learn"  # those of one that is of no use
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
        "conversation": pl.String(),  # JSON, of a run that was imported as messages
    }
)

BLOCKS = pl.col("blocks")
TAG, TEXT = pl.element().struct["tag"], pl.element().struct["text"]
CALLS = BLOCKS.list.filter(~TAG.is_in([*ROLE_TAGS, *SUPPLIED]))
