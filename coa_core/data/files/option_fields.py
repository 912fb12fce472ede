"""Multiple choice: options that stand in fields of their own, and the labels that they have."""

import re
from functools import lru_cache
from itertools import chain, repeat
from string import ascii_uppercase as LETTERS
from typing import Any

from coa_core.data.files.choices import LABEL
from coa_core.data.files.record import Record, plain_name, unpack

_COLUMN = re.compile(
    r"(?:(option|choice|alternative|opt|op|ending|answer(?=_?[a-j]))_?)?([a-j]|\d\d?)"
)


def options_beside(row: Record) -> tuple[str, ...]:
    """The options in a list, a mapping by label, or columns such as A, B or option1, option2."""
    items = [item for _, item in _labelled(row)]
    texts = [row.as_text(item, "options") for item in items]
    while texts and not texts[-1]:
        texts.pop()
    if texts and (not 2 <= len(texts) <= len(LETTERS) or not all(texts)):
        raise row.error("a question needs 2 to 26 options, with no empty one among them.")
    labels = [LABEL.match(text) for text in texts]
    if all(label and label[2] == letter for label, letter in zip(labels, LETTERS, strict=False)):
        texts = [LABEL.sub("", text, count=1) for text in texts]
    return tuple(texts)


def _labelled(row: Record) -> list[tuple[str, Any]]:
    """Each option with the file's own label for it, if it has one."""
    value = unpack(row.get("options"))
    if isinstance(value, dict) and isinstance(value.get("text"), list):  # ARC
        labels = value["label"] if isinstance(value.get("label"), list) else []
        return list(zip(map(str, chain(labels, repeat(""))), value["text"], strict=False))
    if isinstance(value, dict):
        return sorted(((str(key), item) for key, item in value.items()), key=_in_order)
    if isinstance(value, list) and value:
        return [
            (str(item.get("label", item.get("key", ""))), item.get("value", item.get("text", item)))
            if isinstance(item, dict)
            else ("", item)
            for item in value
        ]
    if value:
        raise row.error('the options are not a list. Write ["one", "two"], or use columns A, B, …')
    for columns in () if row.is_mapped("options") else _option_columns(tuple(row.names)):
        return [(label, row.own(name, "options")) for label, name in columns]
    return []


@lru_cache(maxsize=64)
def _option_columns(names: tuple[str, ...]) -> list[list[tuple[str, str]]]:
    """Runs of columns that share a prefix and count from A, 1 or 0, as labels and names."""
    groups: dict[str, list[tuple[str, str]]] = {}
    for column in filter(None, (_COLUMN.fullmatch(plain_name(name)) for name in names)):
        if column[1] or column[2].isalpha():
            groups.setdefault(column[1], []).append((column[2].upper(), column[0]))
    runs = [sorted(group, key=_in_order) for group in groups.values()]
    return [run for run in runs if "".join(label for label, _ in run[:2]) in ("AB", "12", "01")]


def _in_order(option: tuple[str, Any]) -> tuple[int, str]:
    return len(option[0]), option[0]


def labelled_letter(row: Record, answer: str, options: tuple[str, ...]) -> str | None:
    """The option whose label in the file, such as `3` or `option3`, is the answer."""
    labels = [label.casefold() for label, _ in _labelled(row)][: len(options)]
    column = _COLUMN.fullmatch(plain_name(answer)) if answer[0].isalpha() else None
    label = column[2] if column and column[1] else answer.casefold()
    if label not in labels:
        return None
    place = labels.index(label)
    # A column's number is a label only by convention, so the option's text may be meant.
    is_other_text = answer.isdigit() and answer in options and options[place] != answer
    if is_other_text and not row.get("options"):
        raise row.error(
            f"the answer {answer} is both the number of an option and the text of another. "
            "Write the letter of the right one."
        )
    return LETTERS[place]
