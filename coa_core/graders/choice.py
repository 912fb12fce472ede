"""Multiple choice: one letter, or one option's text. Naming several options is wrong."""

import re
import string

from coa_core.graders.languages import spaced
from coa_core.graders.marked import after_boxes, boxed, sentences, statements
from coa_core.graders.mentions import (
    ALONE,
    LABELLED,
    Options,
    exact_options,
    leading_options,
    named_options,
    plain,
)
from coa_core.graders.text import normalise
from coa_core.types import Grade, Task

_DENIAL = re.compile(r"\b(?:not|incorrect|wrong|cannot|neither|except|eliminate)\b|n't\b", re.I)
_VERDICT = re.compile(
    r"\b(?:correct|best|choose|pick|select|go with|therefore|so|thus)\b"
    r"|\b(?:(?:is|seems) right(?! [a-z])|the right)|所以|因此|正确|よって|したがって|따라서",
    re.I,
)
# A stated answer that is no option, or a verdict against them all, cancels what came before.
_NO_OPTION = re.compile(r"[(\[][A-Za-z][)\]]|(?i:not|none|neither)\b|[-A-Z\d]\S*(?: \S+){0,2}$")
_NONE = re.compile(r"\W*(?:so,? )?(?:none|neither|no (?:option|choice))\b", re.I)
_PICK = re.compile(r"\bI(?:'d|'ll| would| will)? (?:choose|pick|select|go with)\b")
_REJECTED = re.compile(r"\([A-Z]\)|(?i:none|neither)\b")
# Outside a verdict, a letter is put forward only where a sentence opens with it or asserts it.
_ASSERTING = (
    r"(?:^|\b(?i:is|be|it's|say|take|think|guess|with|probably|likely|answer)\b|[=:→是为选は은는])"
    r"\W*(?i:(?:option|choice|letter)s? |选项)?\W*"
)
_LONGEST = 4000  # characters that are looked at


def grade_choice(task: Task, answer: str) -> Grade:
    options = dict(
        zip(string.ascii_uppercase, map(spaced, task.options or [""] * 26), strict=False)
    )
    chosen = _chosen(answer, options)
    if len(chosen) != 1:
        return Grade(False, "names several options" if chosen else "names no option")
    (letter,) = chosen
    # Some sets print the right option twice.
    twins = {x for x in options if options[x] and options[x] == options.get(letter)}
    return Grade(bool({letter, *twins} & set(task.answers)))


def letter_of(answer: str) -> str | None:
    """The one letter that an answer names, where the options' texts are not at hand."""
    chosen = _chosen(answer, dict.fromkeys(string.ascii_uppercase, ""))
    return chosen.pop() if len(chosen) == 1 else None


def _chosen(answer: str, options: Options) -> set[str]:
    """The last choice that is stated counts, whether in a box or after "the answer is"."""
    boxes = [plain(box[:_LONGEST]) for box in boxed(answer)]
    # A box with an equation is a step of the working, and its letters are variables.
    boxes = [box for box in boxes if "=" not in box or exact_options(box, options)]
    in_boxes = set().union(*(leading_options(box, options) for box in boxes))
    if in_boxes or any(map(ALONE.fullmatch, boxes)):
        after = after_boxes(answer)[-_LONGEST:]
        after = re.sub(r"\b(?:If|Had)\b[^.\n]*would be", "", plain(after))
        for stated in statements(after, _PICK):
            if (chosen := leading_options(stated, options)) or _REJECTED.match(stated):
                return chosen
        return in_boxes
    answer = plain(answer[-_LONGEST:])
    if exact := exact_options(answer, options):
        return exact
    for stated in statements(answer, _PICK):
        if chosen := leading_options(stated, options):
            return chosen
        if _NO_OPTION.match(sentences(stated)[0]):
            return _concluded(stated, options)
    return set() if boxes else _concluded(answer, options)


def _concluded(answer: str, options: Options) -> set[str]:
    """With no stated answer: a line that is an option, else the last verdict, else all claims."""
    lines = answer.splitlines()
    if lines and (exact_options(lines[0], options) or exact_options(lines[-1], options)):
        return set().union(*(exact_options(line, options) for line in lines))
    claims = [part for part in sentences(answer) if not _DENIAL.search(_before_reason(part))]
    last = (sentences(answer) or [""])[-1]
    if _NONE.match(last) and not (
        named_options(last, options) or re.search(r"\b(?:other|else)", last)
    ):
        return set()
    verdicts = [
        claim for claim in claims if _VERDICT.search(claim) and named_options(claim, options)
    ]
    labelled = [line for line in lines if LABELLED.match(line)]
    if not verdicts and labelled == lines[:1] and claims[:1] == sentences(answer)[:1]:
        return leading_options(answer, options)  # a choice, and then its reasons
    if verdicts:
        return named_options(verdicts[-1], options)
    # A stated answer that is no option leaves the options before it as mere mentions.
    stated = next(iter(statements(answer)), answer)
    if not any(_asserts(claim, options) for claim in claims if claim in stated or stated in claim):
        return set()
    return set().union(*(named_options(claim, options) for claim in claims))


def _asserts(claim: str, options: Options) -> bool:
    """An option's own text is always put forward. A letter may only be under discussion."""
    return any(
        not re.search(rf"\b{letter}\b", claim)
        or re.search(rf"{_ASSERTING}{letter}\b", claim)
        or (options[letter] and normalise(options[letter]) in normalise(claim))
        for letter in named_options(claim, options)
    )


def _before_reason(text: str) -> str:
    return re.split(r"\b(?:because|since)\b|, not\b", text)[0]
