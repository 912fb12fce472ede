"""A JSON array, JSON Lines or objects one after another, read one record at a time."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from coa_core.data.files import limits
from coa_core.data.files.decoding import BLOCK_CHARS, split_lines
from coa_core.data.files.record import Number, plain_name
from coa_core.system.errors import UserError

_GAP = re.compile(r"\s*,?\s*")
_LINES = re.compile(r"\s*\{.*\}[ ,]*\n\s*\{")
_Placed = tuple[int | None, Any]  # a value, with its line where that is known


def json_records(
    path: Path, blocks: Iterator[str], known: Collection[str]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each record with its place. `known` are field names that tell a record from a wrapper."""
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
        from coa_core.data.files.json_stream import streamed

        yield from ((None, value) for value in streamed(path, text, blocks))
        return
    values = list(_parsed(path, text, 1))
    if len(values) == 1 and values[0][0] and isinstance(values[0][1], dict):
        values = [(None, record) for record in _unwrap(path, values[0][1], known)]
    yield from values


def _parsed(path: Path, text: str, line: int) -> Iterator[_Placed]:
    """The values of a text that starts on that line, and the items of those that are arrays."""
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


_DECODER = json.JSONDecoder(
    parse_float=Number, parse_int=Number, parse_constant=lambda _: None, object_pairs_hook=_object
)


def _unwrap(path: Path, whole: dict[str, Any], known: Collection[str]) -> list[Any]:
    """The records of a file that is one object."""

    def is_record(value: Any) -> bool:
        return isinstance(value, dict) and any(plain_name(key) in known for key in value)

    lists = [key for key, v in whole.items() if isinstance(v, list) and v and is_record(v[0])]
    if any(plain_name(key) in known and isinstance(v, str) for key, v in whole.items()):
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
