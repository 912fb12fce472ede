"""JSON documents that are too large to hold, streamed by ijson."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import ijson

from coa_core.data.files import limits
from coa_core.data.files.decoding import BLOCK_CHARS, too_long
from coa_core.data.files.record import Number
from coa_core.system.errors import UserError

_DEEPEST = 200  # ijson's memory grows with the square of the depth
_STEPS = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}


def streamed(path: Path, head: str, rest: Iterator[str]) -> Iterator[Any]:
    """The items of an array or of one object's list of records, or else objects in a row."""
    unread = number = 0

    def chunks(blocks: Iterator[str]) -> Iterator[bytes]:
        nonlocal unread
        cut = (head[at : at + BLOCK_CHARS] for at in range(0, len(head), BLOCK_CHARS))
        for block in chain(cut, blocks):
            yield block.encode()
            if (unread := unread + len(block)) > limits.ROW_CHARS:
                raise too_long(f"{path}, row {number + 1}")

    try:
        prefix, unread = _records_prefix(_events(chunks(iter(())))), 0
        for record in ijson.items(_events(chunks(rest)), prefix):
            unread, number = 0, number + 1
            yield record
    except ijson.JSONError as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise UserError(f"{path}, row {number + 1}: invalid JSON ({cause}). Correct it.") from None


def _events(chunks: Iterator[bytes]) -> Iterator[tuple[str, str, Any]]:
    def checked() -> Iterator[tuple[str, Any]]:
        depth = 0
        for event, value in ijson.basic_parse(ijson.from_iter(chunks), multiple_values=True):
            if (depth := depth + _STEPS.get(event, 0)) > _DEEPEST:
                raise ijson.JSONError("nested too deeply")
            yield event, Number(value) if event == "number" else value

    return ijson.parse(checked())


def _records_prefix(events: Iterator[tuple[str, str, Any]]) -> str:
    """If the first value ends within the limit of a row, it is a record. Else it holds them."""
    inner = ""
    try:
        for prefix, event, _ in events:
            if not prefix and event in ("start_array", "end_map"):
                return "item" if event == "start_array" else ""
            if event == "start_map" and prefix.partition(".")[2] == "item":
                inner = prefix
    except UserError:
        if not inner:
            raise
    return inner
