"""One record of any format, and the names that its fields go by."""

import ast
import datetime
import json
import math
import re
import unicodedata
import warnings
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from coa_core.data.files.sources import Column
from coa_core.system.errors import UserError

# Each field's names are in order of preference, and spelt as `plain_name` gives them.
NAMES: dict[str, tuple[str, ...]] = {
    "id": ("id", "task_id", "unique_id", "question_id", "questionid", "qid", "uid"),
    "question": (
        *("question", "query", "problem", "prompt", "question_text", "question_stem", "questions"),
    ),
    "context": ("context", "passage", "body", "story", "article", "paragraph"),
    "answer": (
        *("golden_answers", "answers", "final_answer", "answer", "gt", "ground_truth", "target"),
        *("correct_answer", "gold_answer", "expected_answer", "answerkey", "answer_key", "correct"),
        "solution",
    ),
    "options": ("options", "choices"),
    "tests": ("test", "test_code", "tests", "test_list", "test_cases"),
    "entry_point": ("entry_point", "function_signature"),
    "fn_name": ("fn_name", "func_name", "function_name"),
    "database": ("db_id", "database", "db", "db_name", "database_id"),
    "difficulty": ("difficulty", "level"),
    "text": ("contents", "text", "content", "passage", "paragraph_text", "body"),
}
_SURROGATE = re.compile("[\ud800-\udfff]")


class BrokenRecord(UserError):
    """One row is faulty, and the other rows can still be read."""


class Number(str):
    """A JSON number kept as it was typed, so 1.10 is not 1.1 and no digit is lost."""


class Cell(Number):
    """A workbook's number or date. If shown and stored forms differ, `also` is the other."""

    also = ""


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


class Record:
    """One row, whose fields are looked up by meaning. The user's `columns` mapping wins."""

    def __init__(
        self,
        where: str,
        values: Mapping[str, Any],
        columns: Mapping[Column, str],
        *,
        flat: bool = False,
    ) -> None:
        self.where = where
        self.flat = flat  # from a table, where a list is written out as text
        self.names = list(values)
        self.used: dict[str, str] = {}  # the plain name of each column that was read, and for what
        self._values = {plain_name(name): value for name, value in values.items()}
        self._mapped: dict[str, Any] = {
            field: self._follow(values, name) if name else None for field, name in columns.items()
        }
        for field, name in columns.items():
            self.used[plain_name(name if name in values else name.split(".")[0])] = field

    def replaced(self, values: Mapping[str, Any]) -> "Record":
        """Returns a record with other fields, but the same location and user's mapping."""
        row = Record(self.where, values, {})
        row._mapped, row.used = self._mapped, self.used
        return row

    def error(self, cause: str) -> BrokenRecord:
        return BrokenRecord(f"{self.where}: {cause}")

    def is_mapped(self, field: str) -> bool:
        return field in self._mapped

    def has(self, field: str) -> bool:
        return field in self._mapped or any(n in self._values for n in NAMES.get(field, (field,)))

    def get(self, field: str, *, used: bool = True) -> Any:
        if field in self._mapped:
            return self._mapped[field]
        # Parquet and tables give every row every column, so a filled one beats an absent one.
        for name in NAMES.get(field, (field,)):
            if self._values.get(name) is not None:
                return self.own(name, field if used else "")
        return None

    def own(self, name: str, use: str = "") -> Any:
        """Returns the field of exactly this plain name, and notes any `use` of it."""
        if use:
            self.used.setdefault(name, use)
        return self._values.get(name)

    def text(self, field: str) -> str:
        return self.as_text(self.get(field), field)

    def label(self, field: str) -> str:
        """Returns an optional field as text, or "" if it holds a list or a mapping."""
        return "" if isinstance(self.get(field), dict | list) else self.text(field)

    def as_text(self, value: Any, field: str) -> str:
        """Returns the value as text, normalised so that what looks the same is equal."""
        text = self.verbatim(value, field)
        if not text.isascii():
            text = unicodedata.normalize("NFC", text).replace("\xa0", " ")
        return text.replace("\0", "").strip()

    def verbatim(self, value: Any, field: str) -> str:
        if value is None or (isinstance(value, float) and math.isnan(value)):
            return ""
        if isinstance(value, dict | list | bytes):
            raise self.error(
                f"`{field}` holds a {type(value).__name__}, not text. "
                f"Name the right field, as in `columns: {{{field}: outer.inner}}`."
            )
        if isinstance(value, bool):
            return str(value).lower()
        if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
            return str(int(value))
        if isinstance(value, datetime.datetime):
            return str(value).removesuffix(" 00:00:00")
        text = str(value).replace("\r\n", "\n").replace("\r", "\n")
        return text if text.isascii() else _SURROGATE.sub("\ufffd", text)

    def _follow(self, values: Any, path: str) -> Any:
        for steps in ([path], path.split(".")):
            value = values
            for step in steps:
                value = unpack(value)
                keys = value if isinstance(value, dict) else ()
                found = [key for key in keys if plain_name(key) == plain_name(step)]
                if not found:
                    break
                value = value[step if step in found else found[0]]
            else:
                return value
        raise self.error(f"`columns` names {path!r}, but the fields are {self.listing()}.")

    def listing(self) -> str:
        return ", ".join(repr(name[:40]) for name in self.names[:30]) or "none"


def unpack(value: Any) -> Any:
    """Parses a list or mapping that JSON or pandas wrote as a string. Others are unchanged."""
    if not isinstance(value, str) or not value.lstrip().startswith(("[", "{")):
        return value
    try:
        return json.loads(value)
    except (ValueError, RecursionError):
        pass
    if re.search(r"""['"]\s+['"]""", value) and not re.search(r"""['"],\s*['"]""", value):
        # numpy prints no commas, and Python would read its items as one string.
        value = re.sub(r"""(?<=['"])\s+(?=['"])""", ", ", value)
    try:
        with warnings.catch_warnings(action="ignore"):
            parsed = ast.literal_eval(value.strip())
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return value
    return parsed if isinstance(parsed, list | dict) else value


def typed(value: Any) -> Any:
    """Turns every `Number` inside the value back into an int or a float."""
    if isinstance(value, dict):
        return {key: typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [typed(item) for item in value]
    return json.loads(value) if type(value) is Number else value


def excerpt(text: str) -> str:
    return repr(text if len(text) <= 60 else f"{text[:57]}...")
