"""Programs: passed only if every test ran to its end in the sandbox."""

import functools
import importlib.resources
import math
import re
import secrets

from coa_core.graders.programs import function_sources, whole_program
from coa_core.sandbox.runner import Sandbox
from coa_core.types import CodeTests, Grade, Task

_DECIMAL = re.compile(r"[-+]?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?")
_DECIMAL_ERROR = 1e-6  # absolute or relative, as contests usually allow


async def grade_code(task: Task, answer: str, sandbox: Sandbox) -> Grade:
    tests = task.tests
    if tests is None or not (tests.checks.strip() or tests.stdin):
        return Grade(None, "the task has no tests")
    failure = ""
    if tests.checks.strip():
        failure = await _run_checks(task, tests, answer, sandbox)
    if tests.stdin and not failure:
        failure = await _run_cases(tests, whole_program(answer), sandbox)
    return Grade(not failure, failure[:300])


async def _run_checks(task: Task, tests: CodeTests, answer: str, sandbox: Sandbox) -> str:
    # A task may ask for a function called `sum`.
    own_names = [tests.entry_point, *re.findall(r"^def (\w+)", "\n".join(task.answers), re.M)]
    call = f"main({function_sources(answer, tests)!r}, {tests.checks!r}, {own_names!r})"
    marker = secrets.token_hex(16)
    run = await sandbox.run(f"{_harness()}\n{call}", stdin=marker)
    if run.stdout == marker:
        return ""
    return re.sub(r" \(line \d+\)$", "", run.failure) or "exited before the tests had ended"


@functools.cache
def _harness() -> str:
    return importlib.resources.files("coa_core.graders").joinpath("harness.py").read_text("utf-8")


async def _run_cases(tests: CodeTests, program: str, sandbox: Sandbox) -> str:
    """The expected output never enters the sandbox."""
    for number, (stdin, expected) in enumerate(zip(tests.stdin, tests.stdout, strict=True), 1):
        run = await sandbox.run(program, stdin)
        if run.failure or not _same_output(expected, run.stdout):
            return f"test {number}: {run.failure or 'wrong output'}"
    return ""


def _same_output(expected: str, printed: str) -> bool:
    """Line by line and word by word."""
    wanted, got = (
        [line.split() for line in text.strip().split("\n")] for text in (expected, printed)
    )
    return list(map(len, wanted)) == list(map(len, got)) and all(
        map(_same_word, expected.split(), printed.split())
    )


def _same_word(expected: str, printed: str) -> bool:
    if "." in expected and _DECIMAL.fullmatch(expected) and _DECIMAL.fullmatch(printed):
        error = _DECIMAL_ERROR
        return math.isclose(float(expected), float(printed), rel_tol=error, abs_tol=error)
    return expected == printed
