"""Trajectories made elsewhere: AFM's instruction rows, and logs of messages."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, dropwhile, groupby, islice, pairwise, takewhile
from typing import Any, NamedTuple

from coa_core.data.files.domains import usual_domain
from coa_core.data.files.record import BrokenRecord, Record, plain_name, typed, unpack
from coa_core.data.files.rows import read_rows
from coa_core.data.files.sources import Source, parts_of
from coa_core.data.files.verl import bare_question
from coa_core.distill.log_layouts import Event, events_of, messages_of
from coa_core.rollouts.native_format import labelled_steps
from coa_core.rollouts.tags import ROLE_TAGS, SUPPLIED, TOOL_TAGS, USER, Block, read_blocks
from coa_core.rollouts.toolbox import ToolSpec, as_json
from coa_core.system.errors import UserError
from coa_core.types import Problem

_log = logging.getLogger(__name__)
_NOT_TOOLS = (*ROLE_TAGS, *SUPPLIED)
_OUR_PROMPT = re.compile(r"(^|\n\n)Work in tagged steps\. Tools: .*", re.S)


class ImportedRun(NamedTuple):
    problem: Problem
    blocks: list[Block]
    system: str
    specs: list[ToolSpec]  # of the tools that it calls, as the log has them


def read_trajectories(source: Source) -> Iterator[tuple[Problem, list[Block]]]:
    return ((each.problem, each.blocks) for each in read_logs(source))


def read_logs(source: Source) -> Iterator[ImportedRun]:
    """In file order. An id is the row's place in the file, from 0."""
    found = False
    parts = (islice(read_rows(part), source.limit) for part in parts_of(source).values())
    for position, row in enumerate(chain.from_iterable(parts)):
        try:
            yield _read(row, str(position), source)
            found = True
        except BrokenRecord as error:
            if not source.skip_broken:
                raise
            _log.warning("Skipped %s", error)
    if not found:
        raise UserError(f"{source} holds no trajectories. Check that it is the right file.")


def _read(row: Record, id_: str, source: Source) -> ImportedRun:
    tags = {plain_name(name): tag for name, tag in source.tools.items()}
    system, specs = row.label("system"), dict[str, ToolSpec]()
    if (messages := messages_of(row)) is not None:
        events = list(events_of(row, messages))
        told = "\n\n".join(event.text for event in events if event.kind == "system")
        system = _OUR_PROMPT.sub("", told or system or row.label("instructions"))
        specs = _specs(row, [event for event in events if event.kind == "call"], tags)
        question, blocks = conversation_of(row, events, specs)
        if blocks and blocks[-1].tag == USER:  # Words that got no reply teach nothing.
            blocks.pop()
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
    blocks = [_as_ours(tags.get(block.tag, block.tag), block.text) for block in blocks]
    for before, block in pairwise([Block("plan", ""), *blocks]):
        if block.tag == "observation" and before.tag in _NOT_TOOLS:
            raise row.error(f"an observation follows <{before.tag}>, which is no tool call.")
    tools = {block.tag for block in blocks}.difference(_NOT_TOOLS)
    kind = source.kind or ("math" if tools == {"code"} else "text")
    domain = source.domain or row.label("domain") or usual_domain(kind)
    renamed = [replace(spec, name=tags.get(spec.name, spec.name)) for spec in specs.values()]
    return ImportedRun(Problem(id_, question, kind, domain), blocks, system, renamed)


def _as_ours(tag: str, text: str) -> Block:
    return Block(tag, f"```py\n{text}\n```" if tag == "code" and "```" not in text else text)


def _specs(row: Record, calls: Sequence[Event], tags: Mapping[str, str]) -> dict[str, ToolSpec]:
    """By a function's name. One whose calls all have the same one text argument is a text tool."""
    listed = typed(unpack(row.get("tools")))
    declared = (
        [each.get("function") or each for each in listed if isinstance(each, dict)]
        if isinstance(listed, list)
        else []
    )
    specs = {}
    for name in dict.fromkeys(call.text for call in calls):
        tag = plain_name(name)
        tag += "_tool" * (tag in _NOT_TOOLS and tag != "think")
        if not re.fullmatch("[a-z][a-z0-9_]*", tags.get(tag, tag)):
            raise row.error(f"the function {name!r:.60} needs a tag. Give it one in `tools`.")
        given = [call.arguments for call in calls if call.text == name]
        named = [each for each in given if isinstance(each, dict)]
        keys = list(dict.fromkeys(key for each in named for key in each))
        texts = all(isinstance(value, str) for each in named for value in each.values())
        own = next((each for each in declared if each.get("name") == name), {"name": name})
        spec = ToolSpec.of_function(
            {"parameters": {"type": "object", "properties": {key: {} for key in keys}}} | own
        )
        built_in = tags.get(tag, tag) in (*TOOL_TAGS, "think")
        if not named or (len(keys) == 1 and (texts or built_in)):
            spec = replace(spec, parameters=None, text_argument=next(iter(keys), "input"))
        specs[name] = replace(spec, name=tag)
    return specs


def conversation_of(
    row: Record, events: Sequence[Event], specs: Mapping[str, ToolSpec]
) -> tuple[str, list[Block]]:
    """The question, and all after it."""
    question, blocks = "", list[Block]()
    spoken = (event for event in events if event.kind != "system")
    for by_user, part in groupby(spoken, lambda event: event.kind == "user"):
        if not by_user:
            blocks += _agent_turn(row, list(part), specs, replies=bool(question))
        elif question:
            blocks.append(Block(USER, "\n\n".join(event.text for event in part)))
        else:
            question = "\n\n".join(event.text for event in part)
    return question, blocks


def _agent_turn(
    row: Record, events: Sequence[Event], specs: Mapping[str, ToolSpec], replies: bool
) -> Iterator[Block]:
    """Each call is followed by its result, found by id, or in order where the log has no ids."""
    free = {at: event for at, event in enumerate(events) if event.kind == "result"}
    for at, event in enumerate(events):
        if event.kind == "think" and event.text:
            yield from labelled_steps(event.text)
        elif event.kind == "assistant":
            yield from _spoken(event.text, is_last=replies and event is events[-1])
        elif event.kind == "call":
            spec = specs[event.text]
            later = dropwhile(lambda n: events[n].kind != "result", range(at, len(events)))
            results = (
                n for n in takewhile(lambda n: events[n].kind == "result", later) if n in free
            )
            fits = (n for n in results if event.id is None or events[n].id in (None, event.id))
            if (found := next(fits, None)) is None:
                raise row.error(
                    f"the call of {spec.name} has no result. Keep the `tool` messages in the log."
                )
            yield Block(spec.name, _input(row, spec, event.arguments))
            result = free.pop(found).text
            yield from [Block("observation", result)] * (spec.name != "think")
    if free:
        raise row.error("a tool result follows no call. Keep the calls in the log.")


def _spoken(text: str, is_last: bool) -> list[Block]:
    """Tagged text is taken as it is. Other text is a thought, and at the end the answer."""
    tagged = read_blocks(text)
    if any(block.tag in ROLE_TAGS and block.tag != "think" for block in tagged):
        return tagged
    thought, _, said = text.rpartition("</think>")
    blocks = list(labelled_steps(thought.replace("<think>", "")))
    blocks.append(Block("answer" if is_last else "think", said.strip()))
    return [block for block in blocks if block.text]


def _input(row: Record, spec: ToolSpec, given: Any) -> str:
    if isinstance(given, dict) and spec.parameters is None:
        given = next(iter(given.values()), "")
    if isinstance(given, list) and all(isinstance(each, str) for each in given):
        given = "|".join(given)
    return row.as_text(as_json(given) if isinstance(given, dict | list) else given, "arguments")
