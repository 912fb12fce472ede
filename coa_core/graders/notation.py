"""Mathematics as people and models type it, rewritten as plain LaTeX."""

import re

TEXT = r"\\(?:text|textrm|textbf|mathrm|mathbf|mbox)\s*"

_SYMBOLS = str.maketrans(
    {"−": "-", "–": "-", "±": r"\pm ", "∓": r"\mp ", "×": r"\times ", "·": r"\cdot ", "÷": "/"}
    | {"π": r"\pi ", "∞": r"\infty ", "≤": r"\le ", "≥": r"\ge ", "≠": r"\ne ", "∪": r"\cup "}
    | {"½": " 1/2", "⅓": " 1/3", "⅔": " 2/3", "¼": " 1/4", "¾": " 3/4", "°": r"^\circ "}
    | {"\u00a0": " ", "\u202f": " ", "\u2009": " ", "€": "", "£": "", "¥": "", "₹": ""}
    | {chr(0xFF01 + i): chr(0x21 + i) for i in range(94)}  # full-width forms
)
_RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_SPELLINGS = (
    (r"(?<=[\w)])\*\*(?=[-(]?\d)| \*\* ", "^"),
    (r"\*\*|`", ""),
    (r"\+/-|\bplus or minus\b", r"\\pm "),
    (r"\bnegative (?=\d)", "-"),
    (r"(?<=\d) squared\b", "^2"),
    (r"(?<=\d) cubed\b", "^3"),
    (r"\\(?:mathrm|text)\{([ie])\}|\\mathbf\{([a-z])\}", r" \1\2"),  # not units
    (r"(?<=\d)\^?\{?\\(?:mathrm|text)\{(?:st|nd|rd|th)\}\}?(?=\\text|$)", ""),
    (r"(?<=\d) per ?cent\b", "%"),
    (r"(?<=\d) ?x ?(?=10\^)", r"\\times "),
    (r"(?:√ ?|\b(?:the )?square root of )(\d+(?:\.\d+)?|[a-z]\b)", r"\\sqrt{\1}"),
    (r"(?:√|(?<!\\)sqrt)\(([^()]*)\)", r"\\sqrt{\1}"),
    (r"\^(?:(-?\d++(?:\.\d+)?)|\(([^()]*)\))", r"^{\1\2}"),
    (r"(?<![\\a-zA-Z{])(pi\b|(?:sin|cos|tan|log|ln|exp)(?=\())", r"\\\1"),
)
_SCALES = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "trillion": 12}

_MARKUP = r"(?<!\\)\\[()\[\]!]|\\?\$|\\displaystyle|\\left\b|\\right\b"
_DEGREES = r" ?\^ ?\{? ?\\circ ?\}?(?: ?[CF]$)?"
_POWER = r"(?:\^\{-?\d\})?"
_UNIT = rf"(?<=[^\s,(=])(?: *+(?:/|\\cdot)? *+{TEXT}\{{[^{{}}\d]*\}}{_POWER})++$"
_PLAIN_UNIT = (
    r"(?<=[\d}])(?: ?(?:[ckmn]m|[km]g|m[lL]|k[JW]|Hz|Pa|eV|ft|lb|oz|hr)| (?:in|[mgshlJKNVWLM]))"
    rf"{_POWER}(?:/[a-zA-Z]+{_POWER})?$"
)


def as_latex(text: str) -> str:
    """For a whole response: words stay as they are."""
    text = re.sub(r"[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+", lambda power: f"^{{{power[0].translate(_RAISED)}}}", text)
    text = text.translate(_SYMBOLS)
    for pattern, replacement in _SPELLINGS:
        text = re.sub(pattern, replacement, text)
    return re.sub(r"(?:\^\{[^{}]*\}){2,}", _tower, text).strip()


def _tower(powers: re.Match[str]) -> str:
    """2^3^2 is 2^(3^2); the parser would group it from the left."""
    exponents = re.findall(r"\{([^{}]*)\}", powers[0])
    return "".join(f"^{{{exponent}" for exponent in exponents) + "}" * len(exponents)


def scaled(text: str, question: str) -> str:
    """Five million is 5 only when the question counts in millions."""
    for word, power in _SCALES.items():
        if not re.search(rf"(?<!\d )\b{word}", question, re.IGNORECASE):
            pattern = rf"(?<=\d)(?: {word}\b|[ \\]*?{TEXT}\{{ ?{word}[a-z ]*\}})"
            text = re.sub(pattern, rf"\\times 10^{{{power}}}", text)
    return text


def tidy(latex: str) -> str:
    """One expression without delimiters, spacing, currency, units and thousands separators."""
    latex = re.sub(r"(?<=\d)(?:\{,\}|\\,)(?=\d{3}(?!\d))", "", re.sub(_MARKUP, "", latex))
    latex = re.sub(r"(?<!\\)\\[,;: ]|\\q?quad|~", " ", latex)
    latex = " ".join(re.sub(r"\\approx|≈", "=", latex).split()).strip("= ").rstrip(". ")
    for decoration in (_UNIT, _PLAIN_UNIT, _DEGREES):
        latex = re.sub(decoration, "", latex)
    if not re.search(r"[(\[]|\\\{", latex):  # where "(1,100)" is a pair
        grouped = r"(?<![\d.,])[1-9]\d{0,2}(?:,\d{3})+(?!\d|,\d)|^-?[1-9]\d{0,2}(?: \d{3})+$"
        latex = re.sub(grouped, lambda number: re.sub("[, ]", "", number[0]), latex)
    latex = re.sub(r"^(-?)(\d+) (\d+)/(\d+)$", r"\1(\2+\\frac{\3}{\4})", latex)
    latex = re.sub(r"^[-\d. ]+$", _listed, latex)
    return re.sub(r" ?\\?%", r"\\%", latex).strip()


def _listed(numbers: re.Match[str]) -> str:
    """The parser would add up "3 4"."""
    return re.sub(r"(?<=\d) (?=\d)", ", ", numbers[0])
