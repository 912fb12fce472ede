"""A JSON array, JSON Lines or objects one after another, read one record at a time."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from coa_core.data.files import limits
from coa_core.data.files.decoding import too_long
from coa_core.data.files.record import plain_name
from coa_core.system.errors import UserError

_SPACE = re.compile(r"\s*")


def json_records(
    path: Path, blocks: Iterator[str], known: Collection[str]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each record with its place. `known` are field names that tell a record from a wrapper."""
    for number, (line, value) in enumerate(_values(_Cursor(path, blocks), known), 1):
        where = f"{path}, row {number} (line {line})"
        if not isinstance(value, dict):
            raise UserError(f'{where}: expected an object with named fields, as in {{"id": 1}}.')
        yield where, value


def _values(cursor: "_Cursor", known: Collection[str]) -> Iterator[tuple[int, Any]]:
    first = True
    while opening := cursor.peek():
        if opening == "[":
            cursor.take("[")
            while cursor.peek() != "]":
                yield cursor.line, cursor.value()
                if cursor.peek() != "]":
                    cursor.take(",")
            cursor.take("]")
        else:
            line, value = cursor.line, cursor.value()
            if cursor.peek() == ",":
                cursor.take(",")
            alone = first and isinstance(value, dict) and not cursor.peek()
            for record in _unwrap(cursor.path, value, known) if alone else [value]:
                yield line, record
        first = False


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


class _Cursor:
    def __init__(self, path: Path, blocks: Iterator[str]) -> None:
        self.path, self.line = path, 1
        self._blocks, self._text, self._at = blocks, "", 0
        # Numbers stay as they were typed: 1.10 is not 1.1, and no digit of a long one is lost.
        self._decoder = json.JSONDecoder(
            parse_float=str,
            parse_int=str,
            parse_constant=lambda _: None,
            object_pairs_hook=self._object,
        )

    def peek(self) -> str:
        """The next character that is not white space, or nothing at the end."""
        while True:
            space = _SPACE.match(self._text, self._at)
            self._move(space.end() if space else self._at)
            if self._at < len(self._text) or not self._fill():
                return self._text[self._at : self._at + 1]

    def take(self, character: str) -> None:
        if (found := self.peek()) != character:
            cause = f"expected {character!r}" if found else "the file ends early"
            raise self._invalid(self.line, cause)
        self._move(self._at + 1)

    def value(self) -> Any:
        while True:
            try:
                value, end = self._decoder.raw_decode(self._text, self._at)
            except RecursionError:
                raise self._invalid(self.line, "nested too deeply") from None
            except json.JSONDecodeError as error:
                cut = error.msg.startswith("Unterminated") or error.pos > len(self._text) - 16
                if cut and len(self._text) - self._at > limits.ROW_CHARS:
                    raise too_long(f"{self.path}, line {self.line}") from None
                line = self.line + self._text.count("\n", self._at, error.pos)
                if cut and self._fill():
                    continue
                cause = re.sub(r"( starting)? at$", "", error.msg).lower()
                raise self._invalid(line, cause) from None
            self._move(end)
            return value

    def _fill(self) -> bool:
        """Double what is held, up to the limit, so that a long row takes linear time."""
        held = len(self._text) - self._at
        wanted, parts = min(held, limits.ROW_CHARS - held), []
        for block in self._blocks:
            parts.append(block)
            if (wanted := wanted - len(block)) < 0:
                break
        self._text, self._at = "".join((self._text[self._at :], *parts)), 0
        return bool(parts)

    def _move(self, to: int) -> None:
        self.line += self._text.count("\n", self._at, to)
        self._at = to

    def _object(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(fields := dict(pairs)) < len(pairs):
            twice = Counter(key for key, _ in pairs).most_common(1)[0][0]
            raise self._invalid(self.line, f"the field {twice!r} is given twice")
        return fields

    def _invalid(self, line: int, cause: str) -> UserError:
        return UserError(f"{self.path}, line {line}: invalid JSON ({cause}). Correct that line.")
