"""Which options a piece of text names, by letter or by their own words."""

import re
import unicodedata
from collections.abc import Callable

from coa_core.graders.languages import CJK, spaced
from coa_core.graders.marked import sentences, unstyled
from coa_core.graders.text import normalise

Options = dict[str, str]  # letter to text

ALONE = re.compile(r"(?:(?:option|choice|letter) )?[(\[]?([a-z])[)\]]?[.:!]?", re.IGNORECASE)
LABELLED = re.compile(
    r"(?:(?i:option|choice) )?[(\[]?([A-Z]|[a-z](?=\)))(?:[)\]][.:]?|[.:]| -) *(.+)"
)
# A capital alone is a letter, but for the words "A" and "I" and names such as "B cell".
_MENTION = re.compile(
    r"[(\[]([A-Z])[)\]]|\b(?i:option|choice|letter)s? ([A-Z])\b"
    r"|(?<![\w'’°.-])([A-Z])(?=[.,;:/&)!?]+(?:\s|$|[A-Z]\b(?!\.))|\s*$|\s+[A-Z]\b|\s+[(&/-]"
    rf"|\s+(?:or|and|is|seems|because|since|as|instead|here|then|now|for)\b|\s+[{CJK}])"
)
_EXPLANATION = re.compile(
    r"\b(?:because|since|(?<!well )as(?! well)|which|whereas|while|rather than|not)\b|;(?= \w\w)"
)


def plain(text: str) -> str:
    text = spaced(unstyled(unicodedata.normalize("NFKC", text)))
    text = re.sub(r"(?<=[A-Z)]) ?(?:[—–―]|--) ?", " - ", text)
    return re.sub(r"\$|\\[()\[\]]", "", text).strip()


def leading_options(text: str, options: Options) -> set[str]:
    """The options named at the start of a text."""
    first, *others = [line.strip() for line in text.splitlines() if line.strip()] or [""]
    chosen = exact_options(text, options) or exact_options(first, options)
    if not chosen:
        parts = sentences(first)
        chosen = named_options(parts[0], options) if parts else set()
        others = parts[1:] + others
    for other in others:  # a list of options goes on
        if not (more := exact_options(re.sub(r"^(?i:or) ", "", other), options)):
            break
        chosen = chosen | more
    return chosen


def exact_options(text: str, options: Options) -> set[str]:
    """The text is a letter, an option, or a letter with an option, and nothing else."""
    text = text.strip().removeprefix("- ")
    if (alone := ALONE.fullmatch(text)) and alone[1].upper() in options:
        return {alone[1].upper()}
    if by_text := _with_text(text, options, _squeezed):  # options may differ by a sign or a case
        return by_text
    if (labelled := LABELLED.fullmatch(text)) and (letter := labelled[1].upper()) in options:
        for form in (_squeezed, normalise):
            if form(labelled[2]) == form(options[letter]):
                return {letter}
            if by_text := _with_text(labelled[2], options, form):
                return {letter, *by_text}
    return _with_text(text, options, normalise)


def _squeezed(text: str) -> str:
    return "".join(plain(text).split()).rstrip(".")


def _with_text(text: str, options: Options, form: Callable[[str], str]) -> set[str]:
    wanted = form(text)
    found = {option: x for x, option in options.items() if option and form(option) == wanted}
    return set(found.values())


def named_options(sentence: str, options: Options) -> set[str]:
    """The options that a sentence puts forward, by letter or else by text."""
    if exact := exact_options(sentence, options):
        return exact
    for letter, option in options.items():  # an option's own text may hold letters
        if option:
            label = rf"(\b{letter}[).:]+) *{re.escape(plain(option).rstrip('.'))}(?!\w)"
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
