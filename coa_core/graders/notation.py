"""Mathematics as people and models type it, rewritten as plain LaTeX."""

import re

from coa_core.graders.languages import spaced

TEXT = r"\\(?:text(?:rm|bf|it|sf|tt|up|normal)?|math(?:rm|bf|it|sf)|[mh]box)\s*"

_SYMBOLS = str.maketrans(
    {"−": "-", "–": "-", "±": r"\pm ", "∓": r"\mp ", "×": r"\times ", "·": r"\cdot ", "÷": "/"}
    | {"π": r"\pi ", "∞": r"\infty ", "≤": r"\le ", "≥": r"\ge ", "≠": r"\ne ", "∪": r"\cup "}
    | {"½": " 1/2", "⅓": " 1/3", "⅔": " 2/3", "¼": " 1/4", "¾": " 3/4", "°": r"^\circ "}
    | {"\u00a0": " ", "\u202f": " ", "\u2009": " ", "€": "", "£": "", "¥": "", "₹": ""}
    | {chr(0xFF01 + i): chr(0x21 + i) for i in range(94)}  # full-width forms
)
_RAISED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_REWRITES = (
    (r"(?<=[\w)])\*\*(?=[-(]?\d)| \*\* ", "^"),
    (r"\*\*|`", ""),
    (r",\\! *+(?=\d)|(?<=\d)['’](?=\d{3}\b)", ","),
    (r"(?<=\d)(?: : |\{:\}|\\!:\\!)(?=\d)", ":"),
    (r"\+/-|\bplus or minus\b", r"\\pm "),
    (r"(?:\bnegative|(?<=\bis )minus) (?=\d)", "-"),
    (r"(?<![\\a-z])(?:inf(?:inity)?|oo)(?=\)|, ?[-\d])", r"\\infty"),
    (r"(?<=[)\]]) ?U ?(?=[(\[])", r"\\cup "),
    (r"\{\\rm ([^{}]*)\}", r"\\mathrm{\1}"),
    (r"\\(?:operatorname|si|unit)\{\\?([^{}]*)\}(?=\}|\$|\Z)", r"\\mathrm{\1}"),
    (r"\b(?:Rs\.?|USD|EUR|GBP|CHF|INR) ?(?=\d)", ""),
    (r"(?<=\d) squared\b", "^2"),
    (r"(?<=\d) cubed\b", "^3"),
    (r"\\(?:mathrm|text)\{([ie])\}|\\mathbf\{([a-z])\}", r" \1\2"),  # not units
    (r"(?<=\d)\^?\{?\\(?:mathrm|text)\{(?:st|nd|rd|th)\}\}?(?=\\text|$)", ""),
    (r"(?<=\d) per ?cent\b", "%"),
    (r"(?<=\d) ?x ?(?=10\^)", r"\\times "),
    (r"(?:√ ?|\b(?:the )?square root of )(\d+(?:\.\d+)?|[a-z]\b)", r"\\sqrt{\1}"),
    (r"(?:√|\\?sqrt) ?\(([^()]*)\)", r"\\sqrt{\1}"),
    (r"\^(?:(-?\d++(?:\.\d+)?)|\(([^()]*)\))", r"^{\1\2}"),
    (r"(?<![\\a-zA-Z{])(pi\b|(?:sin|cos|tan|log|ln|exp)(?=\())", r"\\\1"),
)
_MERIDIEM = re.compile(
    rf"(?<=\d)(?:\\[ ,;]|[ ~])*+(?:{TEXT}\{{[ ~]*+([ap])\.? ?m\.? ?\}}|([ap])\.?m\b)", re.I
)
_SCALES = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "trillion": 12}

_MARKUP = r"(?<!\\)\\[()\[\]!]|\\?\$|\\displaystyle|\\left\b|\\right\b"
_GROUPED = re.compile(  # 1,234,567 or 12,34,567 or 1 234 567
    r"(?<![\d.,])(?:[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d?(?:,\d\d){1,2},\d{3})(?!\d|,\d)"
    r"|^-?[1-9]\d{0,2}(?: \d{3})+(?=(?:[.,]\d+)?$)"
)
# These dots can only separate thousands, as in 1.234.567 and 1.234,5.
_DOTTED = re.compile(r"^-?[1-9]\d{0,2}(?:(?:\.\d{3}){2,}$|(?:\.\d{3})+(?=,\d\d?$))")
_DEGREES = r" ?\^ ?\{? ?\\circ ?\}?(?: ?[CF]$)?"
_POWER = r"(?:\^\{-?\d\})?"
_UNIT = rf"(?<=[^\s,(=])(?: *+(?:/|\\cdot)? *+{TEXT}\{{[^{{}}\d]*\}}{_POWER})++$"
_PLAIN_UNIT = (
    r"(?<=[\d}])(?: (?:sq|cu)\.?)?(?: ?(?:[ckmn]m|[km]g|m[lLis]|k[JW]|Hz|Pa|eV|ft|yd|lb|oz|hr"
    r"|[μµ][a-zA-Z]|Ω)| (?:in|[mgshlJKNVWLM]))"
    rf"{_POWER}(?:/[a-zA-Z]+{_POWER})?$"
)
MERIDIEM = r"@[ap]m"  # as `as_latex` writes a.m. and p.m.
_CLOCK = re.compile(r"(\d\d?)(?::([0-5]\d)(?::([0-5]\d))?)?(?:@([ap])m)?")
_RATIO = re.compile(r"ratio|odds|proportion|scale|verhältnis|rapport|razón|比|비율", re.I)


def as_latex(text: str) -> str:
    """Rewrites the notation in a whole response as LaTeX, and leaves its words as they are."""
    text = re.sub(r"[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+", lambda power: f"^{{{power[0].translate(_RAISED)}}}", text)
    text = _MERIDIEM.sub(
        lambda half: f"@{(half[1] or half[2]).lower()}m", spaced(text.translate(_SYMBOLS))
    )
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    return re.sub(r"(?:\^\{[^{}]*\}){2,}", _tower, text).strip()


def scaled(text: str, question: str) -> str:
    """Rewrites "5 million" as 5 times 10^6, unless the question counts in millions."""
    for word, power in _SCALES.items():
        if not re.search(rf"(?<!\d )\b{word}", question, re.IGNORECASE):
            pattern = rf"(?<=\d)(?: {word}\b|[ \\]*?{TEXT}\{{ ?{word}[a-z ]*\}})"
            text = re.sub(pattern, rf"\\times 10^{{{power}}}", text)
    return text


def with_decimal_points(text: str) -> str:
    """Rewrites a text whose decimal mark is the comma, so that 1.234,5 becomes 1234.5."""
    thousands = r"(?<![\d.,])[1-9]\d{0,2}(?:(?:\.|\{\.\})\d{3})++(?!\d)"
    text = re.sub(thousands, lambda number: re.sub(r"\D", "", number[0]), text)
    return re.sub(r"(?<![\d,(\[])(\d++)(?:,|\{,\})(?=\d++(?!,\d))", r"\1.", text)


def tidy(latex: str) -> str:
    """Strips an expression of delimiters, spacing, currency, units and thousands separators."""
    latex = re.sub(r"(?<=\d)(?<!\b0)(?:\{,\}|\\,)(?=\d{3}(?!\d))", "", re.sub(_MARKUP, "", latex))
    latex = re.sub(r"(?<=\d)\{,\}(?=\d)", ".", latex)
    latex = re.sub(rf"^{TEXT}\{{([-\d.,:]+(?:@[ap]m\.?)?)\}}$", r"\1", latex)
    latex = re.sub(r"(?<!\\)\\[,;: ]|\\q?quad|~", " ", latex)
    latex = " ".join(re.sub(r"\\approx|≈", "=", latex).split()).strip("= ").rstrip(". ")
    for decoration in (_UNIT, _PLAIN_UNIT, _DEGREES):
        latex = re.sub(decoration, "", latex)
    if not re.search(r"[(\[]|\\\{", latex):  # where "(1,100)" is a pair
        latex = _GROUPED.sub(lambda number: re.sub("[, ]", "", number[0]), latex)
        latex = _DOTTED.sub(lambda number: number[0].replace(".", ""), latex)
    latex = re.sub(r"^(-?)(\d+) (\d+)/(\d+)$", r"\1(\2+\\frac{\3}{\4})", latex)
    latex = re.sub(r"^[-\d. ]+$", _listed, latex)
    return re.sub(r" ?\\?%", r"\\%", latex).strip()


def same_time(gold: str, offered: str, question: str) -> bool | None:
    """Compares clock times, or returns None. An a.m. or p.m. on one side only is optional."""
    clocks = [_CLOCK.fullmatch(text.replace(" ", "")) for text in (gold, offered)]
    timed = [clock for clock in clocks if clock and (clock[2] or clock[4])]
    if not timed or (_RATIO.search(question) and not any(clock[4] for clock in timed)):
        return None
    first, second = clocks
    if not (first and second):
        return False
    return bool(_times(first) & _times(second)) and (
        not (first[4] and second[4]) or first[4] == second[4]
    )


def without_ratio(latex: str) -> str:
    """Rewrites a:b:c as the tuple (1, b/a, c/a). Two terms are left to parse as a fraction."""
    first, *others = re.sub(MERIDIEM, "", latex).split(":")
    if len(others) < 2:
        return ":".join((first, *others))
    return "(1, " + ", ".join(rf"\frac{{{term}}}{{{first}}}" for term in others) + ")"


def _tower(powers: re.Match[str]) -> str:
    """Groups 2^3^2 as 2^(3^2), since the parser would group it from the left."""
    exponents = re.findall(r"\{([^{}]*)\}", powers[0])
    return "".join(f"^{{{exponent}" for exponent in exponents) + "}" * len(exponents)


def _listed(numbers: re.Match[str]) -> str:
    """Puts commas between numbers, since the parser would add up "3 4"."""
    return re.sub(r"(?<=\d) (?=\d)", ", ", numbers[0])


def _times(clock: re.Match[str]) -> set[tuple[int, int, int]]:
    hour, minute, second = (int(part or 0) for part in clock.groups()[:3])
    hours = {hour, hour % 12 + 12 * (clock[4] == "p")} if clock[4] else {hour}
    return {(each, minute, second) for each in hours}
