"""Tests that are given as a function's name, its arguments and its results."""

import json
from contextlib import suppress

from coa_core.data.files.record import Record, typed, unpack
from coa_core.types import CodeTests

# As the judges of APPS and TACO compare: tuples count as lists, and floats to six places.
_CALLS = """\
def _as_data(value):
    if isinstance(value, (list, tuple)):
        return [_as_data(item) for item in value]
    return round(value, 6) if isinstance(value, float) else value

_solve = {name} if {name!r} in globals() or "Solution" not in globals() else Solution().{name}
for _arguments, _accepted in {cases!r}:
    assert _as_data(_solve(*_arguments)) in _as_data(_accepted)
"""


def call_tests(row: Record, name: str) -> CodeTests:
    inputs, outputs = (typed(unpack(row.get(field))) for field in ("inputs", "outputs"))
    if not name.isidentifier():
        raise row.error("`fn_name` is not the name of a Python function. Correct it.")
    if not (isinstance(inputs, list) and isinstance(outputs, list)) or not inputs:
        raise row.error("`fn_name` needs the lists `inputs` and `outputs`. Add them.")
    if len(inputs) != len(outputs):
        raise row.error(f"{len(inputs)} `inputs` but {len(outputs)} `outputs`. Pair them.")
    if all(isinstance(each, str) for each in inputs + outputs):  # JSON, one argument a line
        with suppress(ValueError):
            inputs, outputs = (
                [[json.loads(line) for line in given.strip().split("\n")] for given in inputs],
                [json.loads(wanted) for wanted in outputs],
            )
    # Some sets wrap every result in a list, which looks the same as a result that is a list.
    wrapped = all(isinstance(wanted, list) and len(wanted) == 1 for wanted in outputs)
    cases = [
        (given if isinstance(given, list) else [given], [wanted, *(wanted if wrapped else ())])
        for given, wanted in zip(inputs, outputs, strict=True)
    ]
    return CodeTests(f"from math import inf, nan\n{_CALLS.format(name=name, cases=cases)}", name)
