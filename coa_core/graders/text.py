"""Short answers: exact match and F1 after normalising."""

import re
import string
import unicodedata
from collections import Counter

from coa_core.graders.answers import boxed, sentences, statements, unstyled
from coa_core.graders.languages import COPULA
from coa_core.types import Grade, Task

_LATIN_ACCENT = re.compile(r"(?<=[a-z])[\u0300-\u036f]+")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_BETWEEN_DIGITS = re.compile(r"(?<=\d)(?:[^\w.]|_)+(?=\d)")
# These marks change the meaning, and are kept: 3.5, -40, C++, C#, A-.
_MEANT = re.compile(
    r"((?<![^\W\d])\.(?=\d)|(?<!\S)-(?=\d)|(?<=[a-z])[+#]++(?!\w)"
    r"|(?:(?<=\b[a-z])|(?<=\bab)|(?<=\baa)|(?<=\bbb))-(?![\w-]))"
)
# Signs of comparison and addition are kept too, but arrows are not.
_OPERATOR = re.compile(
    r"((?<![-=])[<>]=?(?![->])|<>|!=|(?<![<>!=])==?(?!>)|[≤≥≠]|\b\+\b|(?<= )\+(?= ))"
)
_ONE_SPELLING = {"<=": "≤", ">=": "≥", "!=": "≠", "<>": "≠", "==": "="}
_UNIT = re.compile(r"^(-?[\d.,/]+) \([^()\d]+\)$")  # 11 (plums)
_ARTICLE = re.compile(r"(?<!\S)(?:a|an|the) ")  # not a last word, as in "vitamin A"
_TOKEN = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\s\u3040-\u30ff\u3400-\u9fff]+")


def grade_text(task: Task, answer: str) -> Grade:
    readings = {normalise(form) for text in _readings(answer) for form in _forms(text)} - {""}
    golds = {normalise(form) for gold in task.answers for form in (gold, _UNIT.sub(r"\1", gold))}
    f1 = max((_f1(reading, gold) for reading in readings for gold in golds), default=0.0)
    return Grade(bool(readings & golds), f1=f1)


def normalise(text: str) -> str:
    """Removes case, Latin accents, punctuation, articles and extra spaces."""
    folded = unicodedata.normalize("NFKD", unicodedata.normalize("NFKC", text).casefold())
    folded = unicodedata.normalize("NFC", _LATIN_ACCENT.sub("", folded)).replace("−", "-")
    parts = _OPERATOR.split(folded)
    parts[::2] = map(_words, parts[::2])
    parts[1::2] = [_ONE_SPELLING.get(sign, sign) for sign in parts[1::2]]
    return " ".join(filter(None, parts)) or "".join(folded.split())  # "!!!" is a name too


def _words(text: str) -> str:
    parts = _MEANT.split(_BETWEEN_DIGITS.sub(" ", _THOUSANDS.sub("", text)))
    parts[::2] = ["".join(filter(_is_kept, part)) for part in parts[::2]]
    return _ARTICLE.sub("", " ".join("".join(parts).split()))


def _is_kept(character: str) -> bool:
    category = unicodedata.category(character)
    return character not in string.punctuation and category[0] != "P" and category != "Cf"


def _readings(answer: str) -> list[str]:
    """Returns the texts to compare: the boxes, else the whole text and any stated answer."""
    answer = answer.replace("\xa0", " ")
    if boxes := boxed(answer):
        return [unstyled(" or ".join(boxes))]
    if stated := statements(answer):
        line = stated[0].partition("\n")[0]
        parts = sentences(line)  # "St. Orrin" looks like two
        return [answer, line, *(" ".join(parts[:count]) for count in (1, 2, 3))]
    return [answer]


def _forms(text: str) -> set[str]:
    """Returns the text as it is, and without its closing punctuation and quotes, which `normalise`
    leaves on an answer that is all punctuation."""
    bare = re.sub(r"(?<!\.)[.。]$", "", COPULA.sub("", text.strip()))
    pointed = re.sub(r"^(-?\d+),(\d\d?)$", r"\1.\2", bare)
    bare = re.sub(r"\A<(\w[^<>]*)>\Z", r"\1", bare)
    return {text, bare, pointed, re.sub(r"""\A(?:\*\*|[`"'“])|(?:\*\*|[`"'”])\Z""", "", bare)}


def _f1(reading: str, gold: str) -> float:
    if reading != gold and {reading, gold} & {"yes", "no"}:  # as HotpotQA scores it
        return 0.0
    ours, theirs = Counter(_TOKEN.findall(reading)), Counter(_TOKEN.findall(gold))
    return 2 * (ours & theirs).total() / (ours.total() + theirs.total())
