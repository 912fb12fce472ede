"""Multiple choice: one letter, or one option's text. Naming several options is wrong."""

import re
import string
import unicodedata
from collections.abc import Callable

from coa_core.graders.answers import boxed, sentences, statements, unstyled
from coa_core.graders.text import normalise
from coa_core.types import Grade, Task

Options = dict[str, str]  # letter to text

_ALONE = re.compile(r"(?:(?:option|choice|letter) )?[(\[]?([a-z])[)\]]?[.:!]?", re.IGNORECASE)
_LABELLED = re.compile(
    r"(?:(?i:option|choice) )?[(\[]?([A-Z]|[a-z](?=\)))(?:[)\]][.:]?|[.:]| -) *(.+)"
)
# A capital alone is a letter, but for the words "A" and "I" and names such as "B cell".
_MENTION = re.compile(
    r"[(\[]([A-Z])[)\]]|\b(?i:option|choice|letter)s? ([A-Z])\b"
    r"|(?<![\w'’°.-])([A-Z])(?=[.,;:/&)!?]+(?:\s|$|[A-Z]\b(?!\.))|\s*$|\s+[A-Z]\b|\s+[(&/-]"
    r"|\s+(?:or|and|is|seems|because|since|as)\b)"
)
_EXPLANATION = re.compile(
    r"\b(?:because|since|(?<!well )as(?! well)|which|whereas|while|rather than|not)\b|;(?= \w\w)"
)
_DENIAL = re.compile(r"\b(?:not|incorrect|wrong|cannot|neither|except|eliminate)\b|n't\b", re.I)
_VERDICT = re.compile(
    r"\b(?:correct|right|best|choose|pick|select|go with|therefore|so|thus)\b", re.I
)
_LONGEST = 4000  # characters that are looked at


def grade_choice(task: Task, answer: str) -> Grade:
    options = dict(zip(string.ascii_uppercase, task.options or [""] * 26, strict=False))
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
    if boxes := boxed(answer):
        return set().union(*(_stated(_plain(box[:_LONGEST]), options) for box in boxes))
    answer = _plain(answer[-_LONGEST:])
    if exact := _exactly(answer, options):
        return exact
    for stated in statements(answer):
        if chosen := _stated(stated, options):
            return chosen
    lines = answer.splitlines()
    if lines and (_exactly(lines[0], options) or _exactly(lines[-1], options)):
        return set().union(*(_exactly(line, options) for line in lines))
    claims = [part for part in sentences(answer) if not _DENIAL.search(_before_reason(part))]
    verdicts = [claim for claim in claims if _VERDICT.search(claim) and _named(claim, options)]
    labelled = [line for line in lines if _LABELLED.match(line)]
    if not verdicts and labelled == lines[:1] and claims[:1] == sentences(answer)[:1]:
        return _stated(answer, options)  # a choice, and then its reasons
    return set().union(*(_named(claim, options) for claim in verdicts[-1:] or claims))


def _plain(text: str) -> str:
    return re.sub(r"\$|\\[()\[\]]", "", unstyled(unicodedata.normalize("NFKC", text))).strip()


def _before_reason(text: str) -> str:
    return re.split(r"\b(?:because|since)\b|, not\b", text)[0]


def _stated(text: str, options: Options) -> set[str]:
    """The options named at the start of a text."""
    first, *others = [line.strip() for line in text.splitlines() if line.strip()] or [""]
    chosen = _exactly(text, options) or _exactly(first, options)
    if not chosen:
        parts = sentences(first)
        chosen = _named(parts[0], options) if parts else set()
        others = parts[1:] + others
    for other in others:  # a list of options goes on
        if not (more := _exactly(re.sub(r"^(?i:or) ", "", other), options)):
            break
        chosen = chosen | more
    return chosen


def _exactly(text: str, options: Options) -> set[str]:
    """The text is a letter, an option, or a letter with an option, and nothing else."""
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


def _named(sentence: str, options: Options) -> set[str]:
    """The options that a sentence puts forward, by letter or else by text."""
    if exact := _exactly(sentence, options):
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
