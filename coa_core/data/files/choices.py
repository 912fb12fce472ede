"""Multiple choice: options inside the question, and the gold letter."""

import re
from itertools import pairwise
from string import ascii_uppercase as LETTERS

from coa_core.data.files.record import Record, excerpt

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


def options_in(question: str) -> tuple[str, ...]:
    """The options that the question lists on lines of their own, if it does."""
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


def _concluded(rationale: str) -> str:
    for pattern in _CONCLUSIONS:
        if found := re.findall(pattern, rationale[-2000:], re.M):
            return str(found[-1]).upper()
    return ""
