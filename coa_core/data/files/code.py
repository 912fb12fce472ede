"""Code tasks: HumanEval, MBPP, their Plus versions, and tests on standard input or as calls."""

import ast
import json
import re
import warnings
from contextlib import suppress

from coa_core.data.files.record import Record, typed, unpack
from coa_core.types import CodeTests

_DEFINITIONS = (ast.FunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom, ast.Assign)
_REFERENCES = ("canonical_solution", "code")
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


def has_tests(row: Record) -> bool:
    """Returns whether the row has tests, by content: a `test` column may name an exam."""
    if row.is_mapped("tests") or (row.get("stdin") and row.get("expected_output")):
        return True
    if _called_function(row):
        return True
    return bool(re.search(r"assert|def check\(", str(row.get("tests", used=False) or "")))


def reference(row: Record) -> tuple[str, ...]:
    """Returns the reference solution verbatim, since a bare body needs its indentation."""
    own = [] if row.is_mapped("answer") else [row.own(name, "answer") for name in _REFERENCES]
    return tuple(v for v in (*own, row.get("answer")) if isinstance(v, str) and v.strip())[:1]


def with_example(row: Record, question: str) -> str:
    """Makes the question name its function. For MBPP it shows a test, as the authors do."""
    if name := _called_function(row):
        question = "\n\n".join(filter(None, (question, row.text("starter_code"))))
        return question if name in question else f"{question}\nName the function `{name}`."
    asserts = unpack(row.own("test_list"))
    if not isinstance(asserts, list) or not asserts or str(asserts[0]) in question:
        return question
    return f"{question}\nYour code should pass this test:\n{asserts[0]}"


def code_tests(row: Record, question: str) -> CodeTests:
    if name := _called_function(row):
        return _call_tests(row, name)
    for given, wanted in (("stdin", "expected_output"), ("inputs", "outputs")):
        if row.get(given) and not row.get("tests"):
            stdin, stdout = _texts(row, given), _texts(row, wanted)
            if len(stdin) != len(stdout):
                raise row.error(f"{len(stdin)} `{given}` but {len(stdout)} `{wanted}`. Pair them.")
            return CodeTests(stdin=stdin, stdout=stdout)
    if not "".join(tests := _texts(row, "tests")).strip():
        raise row.error(
            "a code task needs tests. Name their field, as in `columns: {tests: NAME}`."
        )
    setup = [*_texts(row, "test_imports"), *_texts(row, "test_setup_code")]
    checks = "\n".join(filter(None, (*setup, *tests, *_texts(row, "challenge_test_list"))))
    entry = row.text("entry_point")
    if row.has("function_signature"):
        # X-MAS takes the first name after `assert`, which may be `set` or `math`.
        defined = re.findall(r"^def (\w+)", "".join(reference(row)), re.M)
        called = [name for name in defined if re.search(rf"\b{name} ?\(", question)]
        entry = entry if entry in called or not called else called[0]
    stub = _stub(question, entry) or row.text("import_prefix")
    return CodeTests(_runnable(row, checks, entry), entry, stub)


def _called_function(row: Record) -> str:
    """Returns the function that takes `inputs` as arguments, or "" if they are stdin."""
    if row.get("inputs", used=False) is None or row.get("tests", used=False):
        return ""
    return row.label("fn_name") or row.label("entry_point")


def _texts(row: Record, field: str) -> tuple[str, ...]:
    value = unpack(row.get(field)) if row.flat or field == "tests" else row.get(field)
    if value is None:
        return ()
    return tuple(row.verbatim(v, field) for v in (value if isinstance(value, list) else [value]))


def _runnable(row: Record, checks: str, entry: str) -> str:
    """Makes sure that the tests run, since tests that are only defined pass any solution."""
    try:
        body = _parse(checks).body
    except SyntaxError as error:
        raise row.error(f"line {error.lineno} of the tests is not Python ({error.msg}).") from None
    functions = [node.name for node in body if isinstance(node, ast.FunctionDef)]
    acts = [
        node
        for node in body
        if not isinstance(node, _DEFINITIONS)
        and not (isinstance(node, ast.Expr) and not isinstance(node.value, ast.Call))
    ]
    if "check" in functions and not any("check(" in ast.unparse(node) for node in acts):
        if not entry:
            raise row.error("the tests define `check`, but no `entry_point` names the function.")
        return f"{checks}\n\ncheck({entry})\n"
    if acts:
        return checks
    if "assertion" in functions and entry:  # X-MAS cuts the final loop off MBPP-Plus
        loop = f"for inp, exp in zip(inputs, results):\n    assertion({entry}(*inp), exp, 0)"
        return f"{checks}\n{loop}\n"
    raise row.error("the tests never run. End them with asserts, or with a call that runs them.")


def _stub(question: str, entry: str) -> str:
    """Returns the Python that ends the question, if that ends with the function to write."""
    if f"def {entry}" not in question:
        return ""
    starts = [0, *(gap.end() for gap in re.finditer(r"\n\n", question))]
    for start in starts[:20]:
        try:
            last = _parse(f"{question[start:]}\n    pass").body[-1]
        except SyntaxError:
            continue
        if isinstance(last, ast.FunctionDef) and last.name == entry:
            return f"{question[start:].lstrip()}\n"
    return ""


def _parse(source: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):  # about escapes in regular expressions
            return ast.parse(source)
    except (ValueError, RecursionError, MemoryError) as error:
        raise SyntaxError(str(error)) from None


def _call_tests(row: Record, name: str) -> CodeTests:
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
