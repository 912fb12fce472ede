"""Finds the one mathematical expression that a response offers.

Math-Verify's own search takes any part that parses, so it reads "±7" and "6 or 7" as 7.
"""

import re

from coa_core.graders.answers import boxed, sentences, statements
from coa_core.graders.languages import CJK, in_digits
from coa_core.graders.notation import MERIDIEM, TEXT, as_latex, scaled, tidy

_DELIMITED = (
    r"\$\$(.+?)\$\$|\\\[(.+?)\\\]|\\\((.+?)\\\)"
    r"|(?<!\\)\$(?!\d[\d,.]*+\s+[a-zA-Z]{2})([^$]+)\$(?!\d)"  # but not from one price to the next
)
_BRACED = r"\{(?:[^{}]|\{[^{}]*\})*\}"
_VARIABLE = r"[abcinprtxyz](?![a-zA-Z'])"  # the letters that are seldom units
_NUMBER = (
    r"\d++ \d++/\d++|\d{1,3}(?: \d{3}\b)++(?:[.,]\d++)?"
    r"|(?:\d++(?:(?:[,.:]|\{,\})\d++)*+|\.\d++)(?:[eE][-+]?\d++)?"
)
_CONSTANT = rf"\\[dt]?frac{_BRACED}{_BRACED}|\\sqrt{_BRACED}|\\pi"
_TERM = (
    rf"(?:\\(?:pm|mp) *+|[-+])?(?:\\?\$)?-?(?:{_NUMBER}|{_CONSTANT})"
    rf"(?:[_^]{_BRACED}|_\d+| ?\\?%| ?(?:{_CONSTANT})|{MERIDIEM}|{_VARIABLE}|!(?= *=))*+"
)
_OPERATOR = r" *+(?:[-+*/^=<>]|\\(?:times|cdot|pm|le|ge|ne)\b) *+"
_POWER = rf"{_VARIABLE}(?:\^{_BRACED})?"
_CHAIN = rf"(?:{_POWER} *+[-+*/] *+)*{_TERM}(?:{_OPERATOR}(?:{_TERM}|{_POWER}))*+"
_ORDER = r" *+(?:[<>]=?|\\[lg]eq?\b) *+"
_BOUND = rf"(?:{_TERM}{_ORDER})?{_VARIABLE}{_ORDER}{_TERM}"
_PIECE = re.compile(
    rf"{_DELIMITED}|(?<![\w.])(?<!\^\{{)(?<!\^\{{-)({_BOUND}|{_CHAIN})", re.DOTALL
)  # but not the 2 of m²

_WORD = re.compile(
    r"(?<![\\a-zA-Z])(?:[a-zA-ZÀ-ÖØ-öø-ɏ]{3,}|(?i:is|or|of|to|so|it|at|be|we))(?![a-zA-Z])"
    rf"|[\u0400-\u065f\u0900-\u0965\u0e01-\u0e4f{CJK}]"
)
_IN_WORDS = re.compile(
    r"\W*+(?:zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|\w+ty)"
    rf"(?:\W\w+){{0,3}}\W*$|[{CJK}]{{0,5}}[零一二两三四五六七八九十百][{CJK}]{{0,5}}\W*$",
    re.I,
)
_UNIT = rf"(?:[^\W\d_]{{3,}}|[\u0400-\u04ff{CJK}]+)(?:[ /-][^\W\d_]+)*\.?"
_NOT_PROSE = re.compile(rf"(?:{TEXT}|\\begin|\\end|\\operatorname)\{{[^{{}}]*\}}")
# This joins two values of one list: "6, 7", "6 and 7", "6 eggs, or maybe 7", "x = 6 or x = 7".
_LISTED = re.compile(
    r" *+(?:[,;]|,? *and|to|[a-z ]{0,20}[, (]*\bor\b[a-z ]{0,20})? *(?:[a-z] ?= ?)?"
)
_LEAD = re.compile(r"(?:(?:about|approximately|exactly|therefore|just|not|[a-z] ?=|[≈~(,]) ?)*")
_DENIED = re.compile(r"(?:\bnot|n't|\b(?:more|less|greater|fewer) than|[<>]|\\[lgn]eq?) *$")
_MAX_CHARS = 2000  # characters of a sentence or expression that are looked at


def offered_expression(answer: str, question: str) -> str:
    """Returns the last box, else the last stated answer, else the last value in the text."""
    answer = in_digits(as_latex(answer), question)
    if boxes := boxed(answer):
        return _in_box(", ".join(boxes)[:_MAX_CHARS], question)
    answer = scaled(answer, question)
    if _WORD.search(answer):  # "It is 18!" is not a factorial
        answer = re.sub(r"(?<=\d)!(?=\s*+(?:[A-Z]|$))", ".", answer)
    for stated in statements(answer):
        sentence = _sentences(stated[:_MAX_CHARS])[0]
        values = _values(sentence, alone=True)
        # Else it is the start of a derivation: "Answer: she has 9 eggs at $2 each. ..."
        if len(values) == 1 or (values and _opens_with_value(sentence)):
            return tidy(values[0])
        if not values and _IN_WORDS.match(sentence):
            return ""  # numbers in words are not read, and no earlier number may stand in for one
    parts = _sentences(answer[-_MAX_CHARS:])
    for sentence in reversed(parts):
        if values := _values(sentence, alone=len(parts) == 1):
            return tidy(values[-1])
    return ""


def gold_expression(gold: str, question: str) -> str:
    gold = in_digits(as_latex(gold), question)
    return _in_box(", ".join(boxed(gold)) or gold, question)


def _sentences(text: str) -> list[str]:
    """Splits into sentences, but keeps displayed mathematics and a column of numbers whole."""
    text = re.sub(_DELIMITED, lambda math: " ".join(math[0].split()), text, flags=re.DOTALL)
    if re.fullmatch(r"[-\d.\s]+", text):
        text = ", ".join(dict.fromkeys(text.splitlines()))
    return sentences(text) or [""]


def _in_box(content: str, question: str) -> str:
    """Returns the expression in a box, which may hold words, as in "18 eggs" or "1 or 2"."""
    telling = rf"{TEXT}\{{([^{{}}]*(?:\d|\b(?:or|and|not)\b)[^{{}}]*)\}}"
    content = re.sub(telling, r" \1 ", scaled(content, question))
    content = re.sub(r",? ++(?:or|and) +", ", ", content).strip()
    content = re.sub(r"(?<=\d) \(([^\W\d_][^()\d+^*=]*)\)$", r" \1", content)  # 11 (plums)
    counted = re.fullmatch(rf"({_TERM}) (?:[a-z]{{2}} )?{_UNIT}", content)
    return tidy(counted[1] if counted else content)


def _opens_with_value(sentence: str) -> bool:
    first = _PIECE.search(sentence)
    return bool(first and _LEAD.fullmatch(sentence[: first.start()]))


def _values(sentence: str, alone: bool) -> list[str]:
    """Returns a sentence's values, where those listed together count as one. A sentence that stands
    `alone` as the answer is taken whole unless it is prose."""
    if alone and sentence and not _WORD.search(_NOT_PROSE.sub("", sentence)):
        return [sentence]
    runs: list[list[str]] = []
    end = 0
    for piece in _PIECE.finditer(sentence):
        gap, value = sentence[end : piece.start()], piece[piece.lastindex or 0]
        if _DENIED.search(gap):
            value = rf"\ne {value}"
        if runs and _LISTED.fullmatch(gap):
            runs[-1].append(value)
        elif runs and re.fullmatch(r"[^,;(]*= *", gap):  # "3 boxes * 6 = 18"
            runs[-1] = [value]
        else:
            runs.append([value])
        end = piece.end()
    if not runs and alone and len(sentence.split()) == 1:  # a name, or "even"
        return [sentence]
    return [", ".join(dict.fromkeys(run)) for run in runs]
