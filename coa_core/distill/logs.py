"""Trajectories made elsewhere: AFM's instruction rows, and OpenAI-style message logs."""

import json
import logging
from collections.abc import Iterator, Mapping
from itertools import islice, pairwise, takewhile
from typing import Any

from coa_core.data.files.domains import usual_domain
from coa_core.data.files.record import BrokenRecord, Record, plain_name, unpack
from coa_core.data.files.rows import read_rows
from coa_core.data.files.sources import Source
from coa_core.data.files.verl import bare_question
from coa_core.rollouts.tags import ROLE_TAGS, Block, read_blocks
from coa_core.system.errors import UserError
from coa_core.types import Problem

_log = logging.getLogger(__name__)
_NOT_TOOLS = (*ROLE_TAGS, "observation")


def read_trajectories(source: Source) -> Iterator[tuple[Problem, list[Block]]]:
    """In file order. An id is the row's place in the file, from 0."""
    found = False
    for position, row in enumerate(islice(read_rows(source), source.limit)):
        try:
            question, blocks = _read(row, source.tools)
        except BrokenRecord as error:
            if not source.skip_broken:
                raise
            _log.warning("Skipped %s", error)
            continue
        tools = {block.tag for block in blocks}.difference(_NOT_TOOLS)
        kind = source.kind or ("math" if tools == {"code"} else "text")
        domain = source.domain or row.label("domain") or usual_domain(kind)
        found = True
        yield Problem(str(position), question, kind, domain), blocks
    if not found:
        raise UserError(f"{source} holds no trajectories. Check that it is the right file.")


def _read(row: Record, names: Mapping[str, str]) -> tuple[str, list[Block]]:
    if (messages := unpack(row.get("messages"))) not in (None, ""):
        question, blocks = _from_messages(row, messages)
    elif row.has("output") or row.is_mapped("answer"):
        question = row.text("input") or bare_question(row.text("instruction"))
        blocks = read_blocks(row.text("answer" if row.is_mapped("answer") else "output"))
    else:
        raise row.error(
            "a trajectory needs `messages`, or `instruction`, `input` and `output`, but the "
            f"fields are {row.listing()}."
        )
    question = row.text("question") if row.is_mapped("question") else question
    if not question:
        raise row.error("there is no question. Give a user message, `input` or `instruction`.")
    if not blocks:
        raise row.error("there is no reply, or it has no tagged block such as <answer>…</answer>.")
    tags = {plain_name(name): tag for name, tag in names.items()}
    blocks = [_as_ours(tags.get(block.tag, block.tag), block.text) for block in blocks]
    for before, block in pairwise([Block("plan", ""), *blocks]):
        if block.tag == "observation" and before.tag in _NOT_TOOLS:
            raise row.error(f"an observation follows <{before.tag}>, which is no tool call.")
    return question, blocks


def _as_ours(tag: str, text: str) -> Block:
    return Block(tag, f"```py\n{text}\n```" if tag == "code" and "```" not in text else text)


def _from_messages(row: Record, messages: Any) -> tuple[str, list[Block]]:
    if not isinstance(messages, list) or not all(isinstance(each, dict) for each in messages):
        raise row.error("`messages` must be a list of objects with a `role`.")
    asked = [message for message in messages if message.get("role") == "user"]
    if len(asked) > 1:
        raise row.error(f"the user speaks {len(asked)} times. Keep logs of one question each.")
    blocks: list[Block] = []
    for place, message in enumerate(messages):
        if message.get("role") != "assistant":
            continue
        text, calls = _content(row, message), message.get("tool_calls") or []
        if not calls and message.get("function_call"):
            calls = [{"function": message["function_call"]}]
        if trace := row.as_text(message.get("reasoning_content"), "reasoning_content"):
            blocks.append(Block("think", trace))
        blocks += _spoken(text, is_last=not calls and message is messages[-1])
        results = list(takewhile(_is_result, messages[place + 1 :])) if calls else []
        for number, call in enumerate(calls if isinstance(calls, list) else [calls]):
            blocks += _exchange(row, call, results[number:] + results[:number])
    return _content(row, asked[0]) if asked else "", blocks


def _is_result(message: dict[str, Any]) -> bool:
    return message.get("role") in ("tool", "function")


def _spoken(text: str, is_last: bool) -> list[Block]:
    """Tagged text is taken as it is. Other text is a thought, and at the end the answer."""
    tagged = read_blocks(text)
    if any(block.tag in ROLE_TAGS and block.tag != "think" for block in tagged):
        return tagged
    thought, _, said = text.rpartition("</think>")
    blocks = [Block("think", thought.replace("<think>", "").strip())]
    blocks.append(Block("answer" if is_last else "think", said.strip()))
    return [block for block in blocks if block.text]


def _exchange(row: Record, call: Any, results: list[dict[str, Any]]) -> list[Block]:
    """A call and its result, found by id, or in order where the log has no ids."""
    function = call.get("function", call) if isinstance(call, dict) else None
    if not isinstance(function, dict) or not (name := plain_name(str(function.get("name") or ""))):
        raise row.error("a tool call has no `function.name`.")
    if name in _NOT_TOOLS and name != "think":
        name = f"{name}_tool"
    result = next((r for r in results if r.get("tool_call_id") in (None, call.get("id"))), None)
    if result is None:
        raise row.error(f"the call of {name} has no result. Keep the `tool` messages in the log.")
    arguments = unpack(function.get("arguments"))
    if isinstance(arguments, dict):  # Parquet gives every call the fields of all the others
        arguments = {key: value for key, value in arguments.items() if value is not None}
        if len(arguments) == 1:
            (arguments,) = arguments.values()
    if isinstance(arguments, list) and all(isinstance(each, str) for each in arguments):
        arguments = "|".join(arguments)
    if isinstance(arguments, dict | list):
        arguments = json.dumps(arguments, ensure_ascii=False, default=str)
    call_block = Block(name, row.as_text(arguments, "arguments"))
    return [call_block] + [Block("observation", _content(row, result))] * (name != "think")


def _content(row: Record, message: dict[str, Any]) -> str:
    content = message.get("content")
    if isinstance(content, list) and all(isinstance(p, dict) and "type" in p for p in content):
        if other := next((part["type"] for part in content if part["type"] != "text"), None):
            raise row.error(f"a message has a part of type {other!r:.40}, and only text is read.")
        content = "\n".join(row.as_text(part.get("text"), "text") for part in content)
    elif isinstance(content, dict | list):
        content = json.dumps(content, ensure_ascii=False, default=str)
    return row.as_text(content, "content")
