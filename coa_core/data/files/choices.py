"""Multiple choice: options inside the question or in fields of their own, and the gold letter."""

import re
from functools import lru_cache
from itertools import chain, pairwise, repeat
from string import ascii_uppercase as LETTERS
from typing import Any

from coa_core.data.files.record import Record, excerpt, plain_name, unpack

LABEL = re.compile(r"^[ \t]*(\(?)([A-Z])([.):])[ \t]*", re.M)
_INTRODUCTION = re.compile(r"(options|choices)[\w ]{0,20}:\s*\Z", re.I)
_INSTRUCTION = re.compile(r"\n\s*(Answer\b|Please |Choose |Respond |Your answer|Think step)")
_BARE_LETTER = re.compile(r"\(?([A-Za-z])[.)]?")
_LEADING_LETTER = re.compile(r"(?i:the (?:correct )?answer is:? *)?(?:\(([A-Z])\)|([A-Z])[.)] )")
_CONCLUSIONS = (
    # The letter must close its line: in "the answer is A + B" it is a variable.
    r"\b(?i:ans(?:wer)?|option|choice)(?i:\W|\b(?:is|will|be|must|should|option|choice)\b){0,20}"
    r"([A-J])(?:\W{0,5}|\W{1,3}(?i:is\b[\w ]{0,20}\W{0,3})|\).{0,40})$",
    r"(?:^|[.,] +|\b(?i:hence|so|thus|therefore)\W{1,3})\(?([A-J])\)?"
    r"(?: is (?:the )?(?:correct|right|answer)[\w ]{0,10})?[. ]*\Z",
    r"\b(?i:ans(?:wer)?|option)(?: is)?[ :.-]{1,4}\(?([a-e])[). ]*\Z",
)
_COLUMN = re.compile(
    r"(?:(option|choice|alternative|opt|op|ending|answer(?=_?[a-j]))_?)?([a-j]|\d\d?)"
)


def options_in(question: str) -> tuple[str, ...]:
    """Returns the options that the question lists on lines of their own, if any."""
    runs: list[list[re.Match[str]]] = []
    current: dict[tuple[str, str], list[re.Match[str]]] = {}
    for label in LABEL.finditer(question):
        style = (label[1], label[3])
        if label[2] == "A":
            runs.append([])
            current[style] = runs[-1]
        if style in current and LETTERS.index(label[2]) == len(current[style]):
            current[style].append(label)
    runs = [run for run in runs if len(run) > 1]
    if not runs:
        return ()
    # A stem, or an option, may hold a lettered list of its own.
    announced = [run for run in runs if _INTRODUCTION.search(question[: run[0].start()][-80:])]
    run = (announced or runs)[-1]
    texts = [question[a.end() : b.start()].strip() for a, b in pairwise(run)]
    last = _INSTRUCTION.split(question[run[-1].end() :])[0]
    if not any("\n\n" in text for text in texts):
        last = last.split("\n\n")[0]
    return (*texts, last.strip())


def options_beside(row: Record) -> tuple[str, ...]:
    """Reads options from a list, a mapping by label, or columns like A, B or option1."""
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


def with_options(question: str, options: tuple[str, ...]) -> str:
    if options_in(question) == options:
        return question
    return "\n".join((question, *(f"({LETTERS[i]}) {text}" for i, text in enumerate(options))))


def gold_letter(answer: str, options: tuple[str, ...]) -> str | None:
    letters = LETTERS[: len(options)]
    folded = [option.casefold() for option in options]
    if (bare := _BARE_LETTER.fullmatch(answer)) and bare[1] in letters:
        return bare[1]
    if answer in options:
        return letters[options.index(answer)]
    if folded.count(answer.casefold()) == 1:
        return letters[folded.index(answer.casefold())]
    if bare:
        letter = bare[1].upper()
    elif "\n" not in answer[:20] and (leading := _LEADING_LETTER.match(answer)):
        letter = leading[1] or leading[2]
        rest = answer[leading.end() :].strip()
        if letter in letters and rest.strip(".") not in (
            "",
            options[letters.index(letter)].strip("."),
        ):
            letter = _concluded(answer)  # a rationale that goes through the options
    else:
        letter = _concluded(answer)
    return letter if letter and letter in letters else None


def indexed_letter(row: Record, index: str, options: tuple[str, ...]) -> str:
    if index not in map(str, range(len(options))):
        raise row.error(f"the answer index {excerpt(index)} is not in 0 to {len(options) - 1}.")
    return LETTERS[int(index)]


def labelled_letter(row: Record, answer: str, options: tuple[str, ...]) -> str | None:
    """Returns the letter of the option that the answer names by label, as `3` or `option3`."""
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


def _concluded(rationale: str) -> str:
    for pattern in _CONCLUSIONS:
        if found := re.findall(pattern, rationale[-2000:], re.M):
            return str(found[-1]).upper()
    return ""


def _labelled(row: Record) -> list[tuple[str, Any]]:
    """Returns each option with the file's own label for it, which may be empty."""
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
    """Finds runs of (label, column name) that share a prefix and count from A, 1 or 0."""
    groups: dict[str, list[tuple[str, str]]] = {}
    for column in filter(None, (_COLUMN.fullmatch(plain_name(name)) for name in names)):
        if column[1] or column[2].isalpha():
            groups.setdefault(column[1], []).append((column[2].upper(), column[0]))
    runs = [sorted(group, key=_in_order) for group in groups.values()]
    return [run for run in runs if "".join(label for label, _ in run[:2]) in ("AB", "12", "01")]


def _in_order(option: tuple[str, Any]) -> tuple[int, str]:
    return len(option[0]), option[0]
