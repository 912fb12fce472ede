"""Decides whether two numbers are the same answer."""

import re
from fractions import Fraction

_PLAIN = re.compile(r"[-+]?(?:\d{1,1000}(?:\.\d{0,1000})?|\.\d{1,1000})(?:[eE][-+]?\d{1,3})?")


def plain_number(text: str) -> Fraction | None:
    return Fraction(text) if _PLAIN.fullmatch(text) else None


def same_number(gold: Fraction, value: Fraction, tolerance: float, rounded: bool) -> bool:
    """Compares exactly, unless there is a tolerance or one is a decimal that may be `rounded`."""
    error, size = abs(gold - value), abs(gold)
    if error <= Fraction(str(tolerance)) * size:
        return True
    if not rounded:
        return False
    if gold.denominator != 1 and value.denominator != 1:
        # Six decimal places as in Math-Verify, but also five digits: 1e-9 is not 2e-9.
        return error <= max(min(Fraction(5, 10**7), size / 10**5), size / 10**15)
    # An integer is matched only by what floating-point arithmetic makes of it.
    return error <= size / 10**15 and (error < 1 or size > 2**53)
