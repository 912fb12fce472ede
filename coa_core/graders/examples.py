"""Finds the examples that a programming question shows, and turns them into tests."""

import ast
import re
from collections.abc import Collection, Iterator
from contextlib import suppress

from coa_core.types import CodeTests

_UNPARSED = (SyntaxError, ValueError, TypeError, RecursionError, MemoryError)
_GIVES = re.compile(r"\s*(?:#\s*)?(?:==?>?|->|➞|→|(?:should )?returns?:?|\n)\s*(.+)")
_STUB = re.compile(r"^(?:def|import|from \S+ import) .*", re.M | re.S)
_MAX_LINE = 1000
_EXPECT = """
def _expect(call, got, wanted):
    numbers = isinstance(got, (int, float)) and isinstance(wanted, float)
    if not (abs(got - wanted) < 1e-6 if numbers else got == wanted):
        raise AssertionError(f"{call} gives {got!r:.80}, but should give {wanted!r:.80}")
"""


def examples_in(question: str) -> CodeTests | None:
    """Returns tests from asserts, doctests and lines such as `f(2) => 4`, if there are any."""
    defined = re.findall(r"^def (\w+)", question, re.M)
    names = defined[-1:] or re.findall(r"^\s*assert (\w+) ?\(", question, re.M)[:1]
    checks = []
    for call, rest in literal_calls(question, names):
        if given := _GIVES.match(rest):
            with suppress(*_UNPARSED):
                wanted = ast.literal_eval(given[1].strip().rstrip(".,"))
                checks.append(f"_expect({call!r}, {call}, {wanted!r})")
    if not checks:
        return None
    stub = found[0] if defined and (found := _STUB.search(question)) else ""
    return CodeTests("\n".join([_EXPECT, *checks]), names[0], stub)


def literal_calls(text: str, names: Collection[str]) -> Iterator[tuple[str, str]]:
    """Yields each call of these functions that has only literal arguments, and what follows it."""
    for found in re.finditer(r"(?<![\w.])(\w+) ?\(", text):
        ahead = text[found.start() : found.start() + _MAX_LINE]
        for closing in re.finditer(r"\)", ahead.partition("\n")[0]) if found[1] in names else ():
            with suppress(*_UNPARSED):
                call = ast.parse(ahead[: closing.end()], mode="eval").body
                if isinstance(call, ast.Call) and isinstance(call.func, ast.Name):
                    for argument in (*call.args, *(each.value for each in call.keywords)):
                        ast.literal_eval(argument)
                    yield ast.unparse(call), ahead[closing.end() :]
                    break
