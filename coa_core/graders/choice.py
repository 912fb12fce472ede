"""Multiple choice: one letter, or one option's text. Naming several options is wrong."""

import re
import string
import unicodedata
from collections.abc import Callable

from coa_core.graders.answers import after_boxes, boxed, sentences, statements, unstyled
from coa_core.graders.languages import CJK, spaced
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
_MAX_CHARS = 4000  # characters that are looked at
Options = dict[str, str]  # letter to text

_ALONE = re.compile(r"(?:(?:option|choice|letter) )?[(\[]?([a-z])[)\]]?[.:!]?", re.IGNORECASE)
_LABELLED = re.compile(
    r"(?:(?i:option|choice) )?[(\[]?([A-Z]|[a-z](?=\)))(?:[)\]][.:]?|[.:]| -) *(.+)"
)
# A lone capital names an option, except the words "A" and "I" and names such as "B cell".
_MENTION = re.compile(
    r"[(\[]([A-Z])[)\]]|\b(?i:option|choice|letter)s? ([A-Z])\b"
    r"|(?<![\w'’°.-])([A-Z])(?=[.,;:/&)!?]+(?:\s|$|[A-Z]\b(?!\.))|\s*$|\s+[A-Z]\b|\s+[(&/-]"
    rf"|\s+(?:or|and|is|seems|because|since|as|instead|here|then|now|for)\b|\s+[{CJK}])"
)
_EXPLANATION = re.compile(
    r"\b(?:because|since|(?<!well )as(?! well)|which|whereas|while|rather than|not)\b|;(?= \w\w)"
)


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
    """Returns the one letter that an answer names, for callers without the options' texts."""
    chosen = _chosen(answer, dict.fromkeys(string.ascii_uppercase, ""))
    return chosen.pop() if len(chosen) == 1 else None


def _chosen(answer: str, options: Options) -> set[str]:
    """Returns the letters of the last stated choice, in a box or after "the answer is"."""
    boxes = [_plain(box[:_MAX_CHARS]) for box in boxed(answer)]
    # A box with an equation is a step of the working, and its letters are variables.
    boxes = [box for box in boxes if "=" not in box or _exact_options(box, options)]
    in_boxes = set().union(*(_leading_options(box, options) for box in boxes))
    if in_boxes or any(map(_ALONE.fullmatch, boxes)):
        after = after_boxes(answer)[-_MAX_CHARS:]
        after = re.sub(r"\b(?:If|Had)\b[^.\n]*would be", "", _plain(after))
        for stated in statements(after, _PICK):
            if (chosen := _leading_options(stated, options)) or _REJECTED.match(stated):
                return chosen
        return in_boxes
    answer = _plain(answer[-_MAX_CHARS:])
    if exact := _exact_options(answer, options):
        return exact
    for stated in statements(answer, _PICK):
        if chosen := _leading_options(stated, options):
            return chosen
        if _NO_OPTION.match(sentences(stated)[0]):
            return _concluded(stated, options)
    return set() if boxes else _concluded(answer, options)


def _concluded(answer: str, options: Options) -> set[str]:
    """Infers an unstated choice from a line that is an option, the last verdict or all claims."""
    lines = answer.splitlines()
    if lines and (_exact_options(lines[0], options) or _exact_options(lines[-1], options)):
        return set().union(*(_exact_options(line, options) for line in lines))
    claims = [part for part in sentences(answer) if not _DENIAL.search(_before_reason(part))]
    last = (sentences(answer) or [""])[-1]
    if _NONE.match(last) and not (
        _named_options(last, options) or re.search(r"\b(?:other|else)", last)
    ):
        return set()
    verdicts = [
        claim for claim in claims if _VERDICT.search(claim) and _named_options(claim, options)
    ]
    labelled = [line for line in lines if _LABELLED.match(line)]
    if not verdicts and labelled == lines[:1] and claims[:1] == sentences(answer)[:1]:
        return _leading_options(answer, options)  # a choice, and then its reasons
    if verdicts:
        return _named_options(verdicts[-1], options)
    # A stated answer that is no option leaves the options before it as mere mentions.
    stated = next(iter(statements(answer)), answer)
    if not any(_asserts(claim, options) for claim in claims if claim in stated or stated in claim):
        return set()
    return set().union(*(_named_options(claim, options) for claim in claims))


def _asserts(claim: str, options: Options) -> bool:
    """Returns whether a claim puts an option forward. Its text always does, a letter may not."""
    return any(
        not re.search(rf"\b{letter}\b", claim)
        or re.search(rf"{_ASSERTING}{letter}\b", claim)
        or (options[letter] and normalise(options[letter]) in normalise(claim))
        for letter in _named_options(claim, options)
    )


def _before_reason(text: str) -> str:
    return re.split(r"\b(?:because|since)\b|, not\b", text)[0]


def _plain(text: str) -> str:
    text = spaced(unstyled(unicodedata.normalize("NFKC", text)))
    text = re.sub(r"(?<=[A-Z)]) ?(?:[—–―]|--) ?", " - ", text)
    return re.sub(r"\$|\\[()\[\]]", "", text).strip()


def _leading_options(text: str, options: Options) -> set[str]:
    """Returns the letters of the options named at the start of a text."""
    first, *others = [line.strip() for line in text.splitlines() if line.strip()] or [""]
    chosen = _exact_options(text, options) or _exact_options(first, options)
    if not chosen:
        parts = sentences(first)
        chosen = _named_options(parts[0], options) if parts else set()
        others = parts[1:] + others
    for other in others:  # a list of options goes on
        if not (more := _exact_options(re.sub(r"^(?i:or) ", "", other), options)):
            break
        chosen = chosen | more
    return chosen


def _exact_options(text: str, options: Options) -> set[str]:
    """Returns the options matched if the text is only a letter, an option's text, or both."""
    text = text.strip().removeprefix("- ")
    if (alone := _ALONE.fullmatch(text)) and alone[1].upper() in options:
        return {alone[1].upper()}
    if by_text := _with_text(text, options, _squeezed):  # options may differ by a sign or a case
        return by_text
    if (labelled := _LABELLED.fullmatch(text)) and (letter := labelled[1].upper()) in options:
        for form in (_squeezed, normalise):
            if form(labelled[2]) == form(options[letter]):
                return {letter}
            if by_text := _with_text(labelled[2], options, form):
                return {letter, *by_text}
    return _with_text(text, options, normalise)


def _squeezed(text: str) -> str:
    return "".join(_plain(text).split()).rstrip(".")


def _with_text(text: str, options: Options, form: Callable[[str], str]) -> set[str]:
    wanted = form(text)
    found = {option: x for x, option in options.items() if option and form(option) == wanted}
    return set(found.values())


def _named_options(sentence: str, options: Options) -> set[str]:
    """Returns the options that a sentence puts forward, by letter or else by text."""
    if exact := _exact_options(sentence, options):
        return exact
    for letter, option in options.items():  # an option's own text may hold letters
        if option:
            label = rf"(\b{letter}[).:]+) *{re.escape(_plain(option).rstrip('.'))}(?!\w)"
            sentence = re.sub(label, r"\1", sentence)
    claim = _EXPLANATION.split(sentence)[0].rstrip(", ")
    if re.fullmatch(r"[A-Z]{2,}\.?", claim) and set(claim) - {"."} <= set(options):
        return set(claim) - {"."}
    unquoted = claim
    for option in options.values():
        if " " in option:  # "vitamin D" is not option D
            unquoted = re.sub(re.escape(option.rstrip(".")), " … ", unquoted, flags=re.IGNORECASE)
    letters = {found[found.lastindex or 0] for found in _MENTION.finditer(unquoted)} & set(options)
    if letters:
        return letters
    words = f" {normalise(claim)} "
    texts = {normalise(option): x for x, option in options.items() if option}
    found = set()
    for text in sorted(texts, key=len, reverse=True):  # "type II" before "type"
        if f" {text} " in words:
            found.add(texts[text])
            words = words.replace(f" {text} ", "  ")
    return found
