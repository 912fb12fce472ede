"""Trajectories on their way in from logs, and on their way out to `kept.jsonl`."""

import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from coa_core.data.tables import read_parts
from coa_core.data.trajectories import IMPORTED, MODEL_LABELLED, NOTHING_TO_LEARN, SCHEMA
from coa_core.rollouts.conversation import Conversation, is_learnt
from coa_core.rollouts.formats import FormatName
from coa_core.rollouts.native_format import standard_messages
from coa_core.rollouts.tag_format import agent_messages, in_tags
from coa_core.rollouts.tags import ROLE_TAGS, SUPPLIED, USER, Block
from coa_core.rollouts.toolbox import ToolSpec, as_json, specs_of, stored_specs
from coa_core.runtime import paths

log = logging.getLogger(__name__)


def imported_runs(ours: Sequence[ToolSpec], system: str) -> Iterator[pl.DataFrame]:
    """A workspace without tools serves its callers' tools and prompts, so it gets no warning."""
    lacking, prompts = set[str](), set[int]()
    for part in read_parts(paths.table("prepare", "imported")):
        rows = [_fitted(row, ours) for row in part.iter_rows(named=True)]
        lacking.update(*(row["tools"] for row in rows))
        prompts.update(hash(r["system"]) for r in rows if (r.get("system") or system) != system)
        yield pl.DataFrame(rows, schema=SCHEMA)
    if ours and (lacking := lacking - {spec.name for spec in ours}):
        log.warning(
            "Imported trajectories have the tools %s, which only a caller of `coa serve` can run. "
            "For the agent to run them, map them with the source's `tools` or add them in `tools`.",
            ", ".join(sorted(lacking)),
        )
    if ours and prompts:
        log.warning(
            "Imported trajectories are trained with their own system prompts, of which %d differ "
            "from agent.system. The trained agent gets only agent.system, so put yours there.",
            len(prompts),
        )


def _fitted(row: dict[str, Any], ours: Sequence[ToolSpec]) -> dict[str, Any]:
    if row.get("conversation"):
        conversation, specs = Conversation.of(row["conversation"]).fitted(ours)
        blocks, messages = conversation.as_blocks(specs)[1], conversation.messages
        row |= {"conversation": json.dumps(vars(conversation)), "response": str(blocks[-1])}
        row["blocks"] = [block._asdict() for block in blocks]
        if row["outcome"] == IMPORTED and not any(
            is_learnt(messages, n) for n in range(len(messages))
        ):
            row["outcome"] = NOTHING_TO_LEARN
    else:
        called = (b["tag"] for b in row["blocks"] if b["tag"] not in (*ROLE_TAGS, *SUPPLIED))
        own = {spec.name: spec for spec in (*specs_of(row), *ours)}
        names = dict.fromkeys([*(spec.name for spec in ours), *called])
        specs = [own.get(name) or ToolSpec.of_text(name) for name in names]
    return row | {"tools": [spec.name for spec in specs], "specs": stored_specs(specs)}


def chat_line(row: Mapping[str, Any], format_name: FormatName, system: str) -> str:
    """In `native`, results and the user's words are messages of their own, and so get masked."""
    blocks, specs = [Block(**block) for block in row["blocks"]], specs_of(row)
    system, record = row.get("system") or system, {k: row[k] for k in ("id", "domain", "weight")}
    if row["outcome"] == MODEL_LABELLED:
        record["model_labelled"] = True
    if format_name == "tags":
        reply = in_tags(blocks[:-1] if blocks[-1].tag == USER else blocks)
        opening = agent_messages(row["question"], specs, system=system)
        record["messages"] = [*opening, {"role": "assistant", "content": reply}]
    elif row.get("conversation"):
        own = Conversation.of(row["conversation"])
        told = [{"role": "system", "content": system}] * bool(system and not own.system)
        record |= {"messages": told + own.messages, "tools": own.tools}
    else:
        record["messages"] = standard_messages(row["question"], blocks, specs, system)
        record["tools"] = [spec.function for spec in specs]
    return as_json(record) + "\n"
