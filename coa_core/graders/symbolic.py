"""The math worker runs Math-Verify with stricter numbers, and answers each JSON line with one."""

import json
import logging
import re
import resource
import signal
import sys
from contextlib import suppress
from fractions import Fraction
from itertools import combinations
from typing import Any

import sympy
from latex2sympy2_extended import NormalizationConfig, latex2sympy, normalize_latex
from math_verify import grader

from coa_core.graders.numbers import same_number

_MEMORY_BYTES = 2 * 2**30
_DIGITS = 60
_INEQUALITY = re.compile(r"[<>]|\\[lg](?:eq?|t|eqslant)(?![a-z])")
_BASE = re.compile(r"([0-9A-F.]+)_\{?(\d+)\}?")
# The parser's own units would make numbers of "5 - t" and "2 ab", so `expressions` removes units.
_NORMALISATION = NormalizationConfig(
    basic_latex=True, units=False, malformed_operators=True, nits=True, boxed="none"
)
_lenient_equal, _lenient_solutions = grader.sympy_numeric_eq, grader.sympy_solve_and_compare


def main() -> None:
    # This process does nothing else, so Math-Verify is changed for good.
    grader.sympy_numeric_eq, grader.sympy_solve_and_compare = _equal, _same_solutions
    logging.disable()
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    replies, sys.stdout = sys.stdout, sys.stderr
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES, _MEMORY_BYTES))
    _equivalent(r"\frac{1}{2}", "0.5", 0.0)  # the parser's set-up is not charged to an answer
    print("ready", file=replies, flush=True)
    for line in sys.stdin:
        gold, offered, tolerance, cpu_limit_s = json.loads(line)
        signal.setitimer(signal.ITIMER_PROF, cpu_limit_s)  # its signal ends this process
        try:
            reply = _equivalent(gold, offered, tolerance), ""
        except Exception:
            reply = False, "could not be read as mathematics"
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(json.dumps(reply), file=replies, flush=True)


def _equivalent(gold: str, offered: str, tolerance: float) -> bool:
    gold, offered = (normalize_latex(text, _NORMALISATION) for text in (gold, offered))
    if gold and _letters(gold) == _letters(offered):
        return True
    if numeral := _BASE.fullmatch(gold):  # the parser drops the base
        other = _BASE.fullmatch(offered)
        return other.groups() == numeral.groups() if other else offered == numeral[1]
    if re.fullmatch(r"[a-zA-Z]{4,}", _letters(gold)) and "\\text" in gold:  # not a product
        return _letters(gold).lower() == _letters(offered).lower()

    real = not grader.should_treat_as_complex(f"{gold} {offered}")
    expected, given = (_parse(text, real) for text in (gold, offered))
    if _is_constraint(expected) and not grader.is_relation(given):
        return False
    # Math-Verify only hands `float_rounding` on to `_equal`, so it can carry the tolerance.
    options = {"allow_set_relation_comp": True, "timeout_seconds": None}
    return bool(grader.verify(expected, given, float_rounding=tolerance, **options))


def _equal(a: Any, b: Any, tolerance: float, precision: int) -> bool:
    """Replaces Math-Verify's comparison of numbers, in sets, intervals and matrices too."""
    if isinstance(a, sympy.MatrixBase | sympy.MatrixExpr):
        return bool(_lenient_equal(a, b, tolerance, precision))  # which calls us for each entry
    return _same_value(a, b, tolerance)


def _parse(latex: str, real: bool) -> Any:
    parts = re.split(r",|\\(?:lor|vee|cup)\b", latex)
    if len(parts) > 1 and all(map(_INEQUALITY.search, parts)):
        return _solution_set([_parse(part, real) for part in parts])
    latex = re.sub(r"([\d.]+) ?\\%", r"(\\frac{\1}{100})", latex)
    parsed = latex2sympy(latex, is_real=real, normalization_config=None)
    if isinstance(parsed, sympy.Expr) and [str(x) for x in parsed.free_symbols] == ["i"]:
        return parsed.xreplace(dict.fromkeys(parsed.free_symbols, sympy.I))
    return parsed


def _solution_set(bounds: list[Any]) -> Any:
    """Reads x<3, x>5 as a union and x>3, x<5 as a range. Any other list stays a tuple."""
    if len(set().union(*(bound.free_symbols for bound in bounds))) == 1:
        sets = [bound.as_set() for bound in bounds]
        if all(a.is_disjoint(b) for a, b in combinations(sets, 2)):
            return sympy.Union(*sets)
        if (shared := sympy.Intersection(*sets)) not in sets:
            return shared
    return sympy.Tuple(*bounds)


def _is_constraint(gold: Any) -> bool:
    """Detects a gold like "x + y = 1", which Math-Verify would let "1" match."""
    return isinstance(gold, sympy.Eq) and isinstance(gold.lhs, sympy.Add)


def _same_solutions(gold: Any, *rest: Any) -> bool:
    """Requires a solution, since Math-Verify equates any two equations that it cannot solve."""
    return bool(sympy.solve(gold, gold.free_symbols)) and bool(_lenient_solutions(gold, *rest))


def _letters(latex: str) -> str:
    return re.sub(r"\\text\{([^{}]*)\}|(?<!\d)\s|\s(?!\d)", r"\1", latex).strip()


def _same_value(gold: Any, offered: Any, tolerance: float) -> bool:
    """Compares two constants. False leaves the decision to exact symbolic simplification."""
    if not all(isinstance(x, sympy.Expr) and not x.free_symbols for x in (gold, offered)):
        return False
    rounded = gold.has(sympy.Float) or offered.has(sympy.Float)
    gold, offered = (
        x.xreplace({f: sympy.Rational(str(f)) for f in x.atoms(sympy.Float)}).doit()
        for x in (gold, offered)
    )
    if not (gold.is_finite and offered.is_finite):
        return False
    if not (rounded or tolerance):
        if gold.is_Rational and offered.is_Rational:
            return bool(gold == offered)
        # With no significant digit left after cancelling at 1,000 digits, the difference is zero.
        try:
            return bool((gold - offered).evalf(15, maxn=1000, strict=True) == 0)
        except sympy.PrecisionExhausted:
            return True
    parts = zip(gold.as_real_imag(), offered.as_real_imag(), strict=True)
    return all(same_number(_fraction(a), _fraction(b), tolerance, rounded) for a, b in parts)


def _fraction(number: Any) -> Fraction:
    exact = number if number.is_Rational else sympy.Rational(number.evalf(_DIGITS))
    return Fraction(int(exact.p), int(exact.q))


if __name__ == "__main__":
    main()
