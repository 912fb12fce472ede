"""The few words of other languages that tell which value or option a reply chooses."""

import re
from decimal import Decimal

CJK = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
# This matches "the answer is" and "Answer:" in other languages.
STATEMENT = (
    r"(?:答案|正确选项|正確選項|正解|解答|答え)(?:应该|應該|应|就)?\s*+(?:[是为為は选選][、,]?\s*+[:：]?|[:：])"
    r"|答\s*+[:：]|(?:故|应|所以|因此)[选選][择擇]?|답(?:은|변은|\s*+:)"
    r"|\b(?:antwort|lösung|réponse|respuesta|resposta|risposta|antwoord|ответ)"
    r"(?: (?:finale?|correcte|correcta|correta|corretta))?"
    r"[*_ ]*+(?:(?:ist|lautet|est|es|é|è|is)\b|:)"
)
COPULA = re.compile(r"(?:です|である|になります|となります|だ|입니다|이다|이에요|예요)[。.!]?$")

_UNSPACED = f"[{CJK}\u0e01-\u0e4f]"  # and Thai
_BORDER = re.compile(rf"(?<={_UNSPACED})(?=[!-~])|(?<=[!-~])(?={_UNSPACED})")
_MARKS = str.maketrans({"。": ".\n", "、": ", ", "「": " ", "」": " ", "【": "(", "】": ")"})
_WORDS = (
    (r"(?:[负負]|マイナス|마이너스) ?(?=\d)", " -"),
    (r"百分之 ?([\d.]{1,20})", r" \1%"),
    (r"(?<!\d)(\d{1,20}) (?:分之|分の|분의) (\d{1,20})", r"\2/\1"),
    (r"([!-~]{1,40}) [^\s]{0,3}(?:では(?:な|ありません)|じゃな|[이가] 아[니닙])", r"not \1 "),
    (r"或者是?|或是?|还是|または|もしくは|あるいは|또는|혹은|(?<= )(?:か|이?나)(?= )", " or "),
    (r"(?<= )(?:和|与|と|와|과|및)(?= )", "and"),
    (r"不是|并非|不选", " not "),
    (r"不正确|不对|错误|間違|誤り|틀[렸린립]", " wrong "),
    (r"因为|なぜなら|왜냐하면", " because "),
    (r"\b(?:oder|ou|или)\b|(?<=\d )o(?= \d)", "or"),
    (r"\b(?:nicht|pas|não|не)\b|\bno es\b", "not"),
)
_POWERS = {"千": 3, "천": 3, "万": 4, "萬": 4, "만": 4, "亿": 8, "億": 8, "억": 8}
_SCALED = rf"(\d{{1,20}}(?:\.\d{{1,20}})?) ?([{''.join(_POWERS)}])(?![克米瓦卡])"


def spaced(text: str) -> str:
    """Spaces out Chinese, Japanese and Korean words, and puts "or" and "not" in English."""
    if not text.isascii():
        text = _BORDER.sub(" ", text.translate(_MARKS))
        text = re.sub(r"(?<=[^\x00-\x7f]) (?=[.,:;!?])", "", text)
    for pattern, english in _WORDS[-2:] if text.isascii() else _WORDS:
        text = re.sub(pattern, english, text)
    return text


def in_digits(text: str, question: str) -> str:
    """Rewrites a number like 3万5000 as 35000, unless the question counts in 万."""

    def total(number: re.Match[str]) -> str:
        parts = re.findall(_SCALED, number[0])
        if any(re.search(rf"(?:多少|几|何|몇) ?{word}", question) for _, word in parts):
            return number[0]
        value = sum(Decimal(digits).scaleb(_POWERS[word]) for digits, word in parts)
        return f"{value + int(number['rest'] or 0):f} "

    pattern = rf"(?<![\d.])(?:{_SCALED} ?)++(?P<rest>\d{{1,4}}\b)?"
    return text if text.isascii() else re.sub(pattern, total, text)
