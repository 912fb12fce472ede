"""Units of measure and money. An answer may leave its unit out, but may not give another."""

import re
from fractions import Fraction

from coa_core.graders.notation import TEXT
from coa_core.graders.numbers import plain_number

# Each dimension maps a unit's size to its names. A name with several meanings may have any of them.
_TABLE = {
    "length": {
        "1e-9": "nm|nanomet(?:er|re)s?",
        "0.001": "mm|millimet(?:er|re)s?",
        "0.01": "cm|centimet(?:er|re)s?",
        "1": "m|met(?:er|re)s?",
        "1000": "kms?|kilomet(?:er|re)s?",
        "0.0254": r"in(?! *\w)|inch(?:es)?",
        "0.3048": "ft|f(?:oo|ee)t",
        "0.9144": "yds?|yards?",
        "1609.344": "mi|miles?",
    },
    "mass": {
        "0.001": "mg|milligrams?",
        "1": "g|grams?",
        "1000": "kgs?|kilos?|kilograms?",
        "1e6": "tonnes?|tons?",
        "28.349523125": "oz|ounces?",
        "453.59237": "lbs?|pounds?",
    },
    "volume": {
        "0.001": "ml|millilit(?:er|re)s?",
        "1": "l|lit(?:er|re)s?",
        "3.785411784": "gal|gallons?",
    },
    "time": {
        "0.001": "ms|milliseconds?",
        "1": "s|secs?|seconds?",
        "60": "m|mins?|minutes?",
        "3600": "h|hrs?|hours?",
        "86400": "days?",
        "604800": "weeks?",
    },
    "calendar": {"1": "months?", "12": "yrs?|years?"},
    "energy": {"1": "j|joules?", "1000": "kj|kilojoules?", "3.6e6": "kwh"},
    "power": {"1": "w|watts?", "1000": "kw|kilowatts?"},
    "pressure": {"1": "pa|pascals?", "1000": "kpa", "101325": "atm"},
    "frequency": {"1": "hz|hertz", "1000": "khz", "1e6": "mhz", "1e9": "ghz"},
    "data": {"1e3": "kb|kilobytes?", "1e6": "mb|megabytes?", "1e9": "gb|gigabytes?"},
    "dollar": {"0.01": "¢|cents?|pennies", "1": r"\$|usd|dollars?"},
    "euro": {"0.01": "cents?", "1": "€|eur|euros?"},
    "sterling": {"0.01": "pence|pennies", "1": "£|gbp|pounds?"},
    "celsius": {"1": "(?:° ?|degrees )(?:c|celsius)"},
    "fahrenheit": {"1": "(?:° ?|degrees )(?:f|fahrenheit)"},
}
_UNITS = [
    (dimension, Fraction(size), re.compile(names))
    for dimension, sizes in _TABLE.items()
    for size, names in sizes.items()
]
_NAME = rf"(?:{'|'.join(names.pattern for *_, names in _UNITS)})(?![^\W\d²³])"
_UNIT = (
    rf"(?P<shape>square |sq\.? |cubic )?(?P<name>{_NAME})"
    rf"(?P<power>\^?[23]\b|[²³]| squared| cubed)?(?:(?: ?/ ?| per | an? )(?P<per>{_NAME}))?"
)
_QUANTITY = re.compile(
    rf"(?<![\d.,])(?P<sign>[$€£] ?)?(?P<number>\d[\d,]*+(?:\.\d++)?)(?: ?(?:{_UNIT}))?"
)
_ASKED = re.compile(rf"\b(?:how many(?: more| total)?|in) (?=\w{{3}})(?:{_UNIT})")
_SPELT_OUT = {"mph": "mi/h", "kph": "km/h", "kmh": "km/h"}
Unit = re.Match[str]


def ratio(gold: str, answer: str, offered: str, question: str) -> Fraction | None:
    """Returns the factor that converts the `offered` value into the gold's unit. It is 1 if either
    has no known unit, and None if the two measure different things."""
    golds, given = list(_QUANTITY.finditer(_plain(gold))), _quantity(answer, offered)
    if len(golds) != 1 or not (given and _name(given)):
        return Fraction(1)
    wanted = golds[0] if _name(golds[0]) else _asked(question, given)
    if not wanted:
        return Fraction(1)
    found = _ratios(_name(given), _name(wanted)) if _power(given) == _power(wanted) else set()
    found = {each ** _power(given) for each in found}
    if given["per"] and wanted["per"]:
        found = {each / per for each in found for per in _ratios(given["per"], wanted["per"])}
    return Fraction(1) if 1 in found else min(found, default=None)


def _plain(text: str) -> str:
    text = re.sub(r"\$\$?([^$\n]*[\\^][^$\n]*)\$\$?|\$([\d.,]+)\$", r"\1\2", text[-4000:])
    text = re.sub(r"\^\{?\\circ\}?", "°", text.replace(r"\$", "$"))
    text = re.sub(rf"{TEXT}|\\boxed|[{{}}*]|\\[()\[\]]", "", text)
    text = " ".join(re.sub(r"\\[ ,;]|~", " ", text).lower().split())
    return re.sub(r"(?<![a-z])(?:mph|kph|kmh)\b", lambda name: _SPELT_OUT[name[0]], text)


def _quantity(answer: str, offered: str) -> Unit | None:
    """Finds the offered number's last occurrence in the answer, from which it was taken."""
    value = plain_number(offered.lstrip("+-"))
    places = _QUANTITY.finditer(_plain(answer)) if value is not None else ()
    same = [each for each in places if plain_number(each["number"].replace(",", "")) == value]
    return same[-1] if same else None


def _asked(question: str, given: Unit) -> Unit | None:
    """Finds the unit asked for when the gold has none, unless the question has `given` too."""
    text, name = _plain(question), _name(given)
    if any(1 in _ratios(name, each) for each in re.findall(rf"(?<![a-z]){_NAME}", text)):
        return None
    asked = [each for each in _ASKED.finditer(text) if _ratios(name, each["name"])]
    priced = [q for q in _QUANTITY.finditer(text) if q["sign"] and _ratios(name, _name(q))]
    found = asked or priced
    return found[-1] if found and _power(found[-1]) == _power(given) else None


def _name(unit: Unit) -> str:
    """Returns the unit's name. A currency sign wins, since the m in "$5 m" is not a unit."""
    return (unit.groupdict().get("sign") or unit["name"] or "").strip()


def _power(unit: Unit) -> int:
    written = f"{unit['shape'] or ''}{unit['power'] or ''}"
    return 3 if re.search("cub|[3³]", written) else 2 if written else 1


def _ratios(name: str, other: str) -> set[Fraction]:
    ours, theirs = ([u for u in _UNITS if u[2].fullmatch(each)] for each in (name, other))
    return {a[1] / b[1] for a in ours for b in theirs if a[0] == b[0]}
