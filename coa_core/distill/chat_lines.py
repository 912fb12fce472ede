"""A kept trajectory as a line of `kept.jsonl`, for other trainers."""

from collections.abc import Mapping
from typing import Any

from coa_core.data.trajectories import MODEL_LABELLED
from coa_core.rollouts.formats import FormatName
from coa_core.rollouts.native_format import standard_messages
from coa_core.rollouts.tag_format import agent_messages, in_tags
from coa_core.rollouts.tags import Block
from coa_core.rollouts.toolbox import as_json, specs_of


def chat_line(row: Mapping[str, Any], format_name: FormatName, system: str) -> str:
    """In `native`, results and the user's words are messages of their own, and so get masked."""
    blocks, specs = [Block(**block) for block in row["blocks"]], specs_of(row)
    system, record = row.get("system") or system, {k: row[k] for k in ("id", "domain", "weight")}
    if row["outcome"] == MODEL_LABELLED:
        record["model_labelled"] = True
    if format_name == "native":
        record["messages"] = standard_messages(row["question"], blocks, specs, system)
        record["tools"] = [spec.function for spec in specs]
    else:
        reply = {"role": "assistant", "content": in_tags(blocks)}
        record["messages"] = [*agent_messages(row["question"], specs, system=system), reply]
    return as_json(record) + "\n"
