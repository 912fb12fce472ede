"""Reads a JSON array, JSON Lines or concatenated objects, one record at a time."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import ijson

from coa_core.data.files import limits
from coa_core.data.files.decoding import BLOCK_CHARS, split_lines, too_long
from coa_core.data.files.record import Number, plain_name
from coa_core.system.errors import UserError

_GAP = re.compile(r"\s*,?\s*")
_LINES = re.compile(r"\s*\{.*\}[ ,]*\n\s*\{")
_Placed = tuple[int | None, Any]  # a value, with its line where that is known
_OF_ONE_RUN = {"request", "info", "observations", "messages", "steps"}  # in a log
_MAX_DEPTH = 200  # ijson's memory grows with the square of the depth
_DEPTH_CHANGE = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}


def json_records(
    path: Path, blocks: Iterator[str], known: Collection[str]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields (location, record). The `known` field names tell a record from a wrapper."""
    for number, (line, value) in enumerate(_values(path, blocks, known), 1):
        where = f"{path}, row {number}" + (f" (line {line})" if line else "")
        if not isinstance(value, dict):
            raise UserError(f'{where}: expected an object with named fields, as in {{"id": 1}}.')
        yield where, value


def _values(path: Path, blocks: Iterator[str], known: Collection[str]) -> Iterator[_Placed]:
    text = next(blocks, "")
    if _LINES.match(text):
        for number, line in enumerate(split_lines(path, chain([text], blocks)), 1):
            yield from _parsed(path, line, number)
        return
    text += "".join(islice(blocks, limits.ROW_CHARS // BLOCK_CHARS))
    if len(text) > limits.ROW_CHARS:
        yield from ((None, value) for value in _streamed(path, text, blocks))
        return
    values = list(_parsed(path, text, 1))
    if len(values) == 1 and values[0][0] and isinstance(values[0][1], dict):
        values = [(None, record) for record in _unwrap(path, values[0][1], known)]
    yield from values


def _parsed(path: Path, text: str, line: int) -> Iterator[_Placed]:
    """Yields the JSON values of a text that starts on `line`. Arrays yield their items."""
    counted = end = 0
    while (gap := _GAP.match(text, end)) and (start := gap.end()) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, end = _DECODER.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            cause = "nested too deeply" if isinstance(error, RecursionError) else str(error)
            if isinstance(error, json.JSONDecodeError):
                line += text.rstrip().count("\n", start, error.pos)
                cause = re.sub(r"( starting)? at$", "", error.msg).lower()
                cause = cause if text[error.pos :].strip() else "it ends early"
            raise UserError(
                f"{path}, line {line}: invalid JSON ({cause}). Correct that line."
            ) from None
        yield from ((None, item) for item in value) if isinstance(value, list) else [(line, value)]


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        twice = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise ValueError(f"the field {twice!r} is given twice")
    return fields


def _unwrap(path: Path, whole: dict[str, Any], known: Collection[str]) -> list[Any]:
    """Returns the records of a file that is a single JSON object."""

    def is_record(value: Any) -> bool:
        return isinstance(value, dict) and any(plain_name(key) in known for key in value)

    lists = [key for key, v in whole.items() if isinstance(v, list) and v and is_record(v[0])]
    if any(plain_name(key) in known and isinstance(v, str) for key, v in whole.items()):
        return [whole]
    if {*map(plain_name, whole)} & _OF_ONE_RUN & {*known} and not _is_by_column(whole):
        return [whole]
    if len(lists) > 1:
        raise UserError(f"{path} holds several lists ({', '.join(lists)}). Save one to a file.")
    if lists:
        return list(whole[lists[0]])
    if not whole or not all(isinstance(value, dict) for value in whole.values()):
        return [whole]
    if is_record(whole):  # by column, as pandas writes it
        index = dict.fromkeys(key for column in whole.values() for key in column)
        return [{name: column.get(key) for name, column in whole.items()} for key in index]
    return [{"id": key, **record} for key, record in whole.items()]


def _is_by_column(whole: dict[str, Any]) -> bool:
    return all(
        isinstance(column, dict) and all(map(str.isdigit, column)) for column in whole.values()
    )


def _streamed(path: Path, head: str, rest: Iterator[str]) -> Iterator[Any]:
    """Streams the items of an array or of one object's list, or else consecutive objects."""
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
            if (depth := depth + _DEPTH_CHANGE.get(event, 0)) > _MAX_DEPTH:
                raise ijson.JSONError("nested too deeply")
            yield event, Number(value) if event == "number" else value

    return ijson.parse(checked())


def _records_prefix(events: Iterator[tuple[str, str, Any]]) -> str:
    """Returns the records' ijson prefix. A first object over the row limit is a wrapper."""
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


# This comes last because it names `_object`.
_DECODER = json.JSONDecoder(
    parse_float=Number, parse_int=Number, parse_constant=lambda _: None, object_pairs_hook=_object
)
