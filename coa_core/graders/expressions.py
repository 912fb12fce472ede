"""Find the one mathematical expression that a response offers, as LaTeX.

Math-Verify's own search takes any part that parses, so it reads "±7" and "6 or 7" as 7.
"""

import re

from coa_core.graders.answers import boxed, sentences, statements

_SYMBOLS = str.maketrans(
    {"−": "-", "–": "-", "±": r"\pm ", "∓": r"\mp ", "×": r"\times ", "·": r"\cdot ", "÷": "/"}
    | {"π": r"\pi ", "∞": r"\infty ", "≤": r"\le ", "≥": r"\ge ", "≠": r"\ne ", "∪": r"\cup "}
    | {"½": " 1/2", "⅓": " 1/3", "⅔": " 2/3", "¼": " 1/4", "¾": " 3/4", "°": r"^\circ "}
    | {"\u00a0": " ", "\u202f": " ", "\u2009": " ", "€": "", "£": "", "¥": "", "₹": ""}
    | {chr(0xFF01 + i): chr(0x21 + i) for i in range(94)}  # full-width forms
)
_RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_FUNCTIONS = r"sqrt|sin|cos|tan|cot|sec|csc|log|ln|exp|pi"
_SCALES = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_TEXT = r"\\(?:text|textrm|textbf|mathrm|mathbf|mbox)\s*"

_DELIMITED = (
    r"\$\$(.+?)\$\$|\\\[(.+?)\\\]|\\\((.+?)\\\)|(?<!\\)\$(?!\d[\d,.]* [a-z]{2})([^$]+)\$(?!\d)"
)
_TERM = (
    r"(?:\\(?:pm|mp) *|\+/-|[-+])?(?:\\?\$)?-?(?:\d+ \d+/\d+|(?:\d+(?:[,.:]\d+)*|\.\d+)(?:e[-+]?\d+)?"
    r"|\\[dt]?frac\{[^{}]*\}\{[^{}]*\}|\\sqrt\{[^{}]*\}|\\pi)"
    r"(?:\^\{[^{}]*\}| ?\\?%| ?\\sqrt\{[^{}]*\}| ?\\pi|!(?= *=))*"
)
_OPERATOR = r" *(?:[-+*/^=<>]|\\(?:times|cdot|pm|le|ge|ne)\b) *"
_PIECE = re.compile(rf"{_DELIMITED}|(?<![\w.])({_TERM}(?:{_OPERATOR}{_TERM})*)", re.DOTALL)
_WORD = re.compile(r"(?<![\\a-zA-Z])(?:[a-zA-Z]{3,}|is|or|of|to|so|in|it|at|be|we)(?![a-zA-Z])")
_LISTED = re.compile(
    r" *(?:,|;|,? *and|to|(?:[a-z]+ ?){0,2},? *\bor\b[a-z ]{0,20})? *(?:[a-z] *= *)?"
)
_DENIED = re.compile(r"(?:\bnot|n't|\b(?:more|less|greater|fewer) than|[<>]|\\[lgn]e) *$")
_UNIT = re.compile(
    rf"(?<=[^\s,(=])(?:\s*(?:/|\\cdot)?\s*{_TEXT}\{{[^{{}}\d]*\}}(?:\^\{{?-?\d\}}?)?)+$"
)
_PLAIN_UNIT = re.compile(
    r"(?<=\d) +(?:[a-zA-Z]{2}|[mgshlJKNVWLM])(?:/[a-zA-Z]+)?(?:\^\{?-?\d\}?)?$"
)
_LONGEST = 2000  # characters of a sentence or expression that are looked at


def offered_expression(answer: str, question: str = "") -> str:
    """The last box, else the last stated answer, else the last value in the text."""
    answer = _latex(answer)
    if boxes := boxed(answer):
        return tidy(", ".join(_in_box(box[:_LONGEST], question) for box in boxes))
    answer = _scaled(answer, question)
    for stated in statements(answer):
        if found := _pick(sentences(_one_line(stated[:_LONGEST]))[0], first=True):
            return tidy(found)
    for sentence in reversed(sentences(_one_line(answer[-_LONGEST:]))):
        if found := _pick(sentence, first=False, alone=sentence == _one_line(answer)):
            return tidy(found)
    return ""


def gold_expression(gold: str, question: str = "") -> str:
    gold = _latex(gold)
    return tidy(_in_box(", ".join(boxed(gold)) or gold, question))


def _latex(text: str) -> str:
    text = re.sub(r"[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+", lambda power: f"^{{{power[0].translate(_RAISED)}}}", text)
    text = re.sub(r"(?<=[\w)])\*\*(?=[-(]?\d)| \*\* ", "^", text.translate(_SYMBOLS))
    text = re.sub(r"√\s?(\d+|[a-z]\b)", r"\\sqrt{\1}", text).replace("√", "sqrt")
    text = re.sub(r"(?<!\\)sqrt\(([^()]*)\)", r"\\sqrt{\1}", text)
    text = re.sub(r"\^(?:(-\d+|\d\d+)(?![.\d]\d)|\(([^()]*)\))", r"^{\1\2}", text)
    text = re.sub(r"(?<=\d) ?x ?(?=10\^)", r"\\times ", text).replace("+/-", r"\pm ")
    text = re.sub(
        rf"(?<![\\a-zA-Z{{])({_FUNCTIONS})(?![a-zA-Z]| [a-z]{{2}})(?=[(/*]|(?<=pi))", r"\\\1", text
    )
    return text.replace("**", "").replace("`", "").strip()


def _scaled(text: str, question: str) -> str:
    """ "5 million" is 5 only when the question counts in millions."""
    for word, power in _SCALES.items():
        if not re.search(rf"(?<!\d )\b{word}", question, re.IGNORECASE):
            pattern = rf"(?<=\d)(?: {word}\b|[ \\]*{_TEXT}\{{ ?{word}[a-z ]*\}})"
            text = re.sub(pattern, rf"\\times 10^{{{power}}}", text)
    return re.sub(r"(?<=\d) per ?cent\b", "%", text)


def _one_line(text: str) -> str:
    return re.sub(_DELIMITED, lambda math: " ".join(math[0].split()), text, flags=re.DOTALL)


def _has_words(text: str) -> bool:
    return bool(
        _WORD.search(re.sub(rf"(?:{_TEXT}|\\begin|\\end|\\operatorname)\{{[^{{}}]*\}}", "", text))
    )


def _in_box(content: str, question: str) -> str:
    """A box may hold "18 eggs" or "1 or 2"."""
    content = re.sub(rf"{_TEXT}\{{([^{{}}]*(?:\d|\b(?:or|and|not)\b)[^{{}}]*)\}}", r" \1 ", content)
    content = re.sub(r",? +(?:or|and) +", ", ", _scaled(content, question))
    if re.fullmatch(rf" *{_TERM}(?: +[a-zA-Z]{{2,}})+\.? *", content):
        return _pick(content.strip(), first=True)
    return content


def _pick(sentence: str, first: bool, alone: bool = True) -> str:
    """The sentence's first or last value, with those that are listed together with it."""
    if alone and not _has_words(sentence):
        return sentence
    runs: list[list[str]] = []
    end = 0
    for piece in _PIECE.finditer(sentence):
        gap, value = sentence[end : piece.start()], piece[piece.lastindex or 0]
        if _DENIED.search(gap):
            value = rf"\ne {value}"
        if runs and _LISTED.fullmatch(gap):
            runs[-1].append(value)
        elif runs and gap.rstrip().endswith("="):  # "3 boxes * 6 = 18"
            runs[-1] = [value]
        else:
            runs.append([value])
        end = piece.end()
    if not runs:
        return sentence if alone and len(sentence.split()) == 1 else ""
    return ", ".join(dict.fromkeys(runs[0 if first else -1]))


def tidy(latex: str) -> str:
    """Without delimiters, spacing, currency, units and thousands separators."""
    latex = re.sub(
        r"(?<!\\)\\[()\[\]]|\\?\$|\\displaystyle|\\left\b|\\right\b|(?<!\\)\\!", "", latex
    )
    latex = re.sub(r"(?<=\d)(?:\{,\}|\\,)(?=\d{3}(?!\d))", "", latex)
    latex = re.sub(r"(?<!\\)\\[,;: ]|\\q?quad|~", " ", latex)
    latex = (
        " ".join(latex.replace(r"\approx", "=").replace("≈", "=").split()).strip("= ").rstrip(". ")
    )
    latex = _PLAIN_UNIT.sub("", _UNIT.sub("", latex))
    latex = re.sub(r" ?\^ ?\{? ?\\circ ?\}?(?: ?[CF]$)?", "", latex)
    if not re.search(r"[(\[]|\\\{", latex):  # where "(1,100)" is a pair
        grouped = r"(?<![\d.,])[1-9]\d{0,2}(?:,\d{3})+(?!\d|,\d)"
        latex = re.sub(grouped, lambda number: number[0].replace(",", ""), latex)
    latex = re.sub(r"^(-?)(\d+) (\d+)/(\d+)$", r"\1(\2+\\frac{\3}{\4})", latex)
    latex = re.sub(r"^[1-9]\d{0,2}(?: \d{3})+$", lambda number: number[0].replace(" ", ""), latex)
    return re.sub(r" ?\\?%", r"\\%", latex).strip()
