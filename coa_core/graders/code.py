"""Finds the program in an answer. It passes only if every test runs to its end in the sandbox."""

import ast
import functools
import importlib.resources
import math
import re
import secrets
import textwrap
import warnings

from coa_core.sandbox.fences import PYTHON, fences
from coa_core.sandbox.runner import Sandbox
from coa_core.types import CodeTests, Grade, Task

_DECIMAL = re.compile(r"[-+]?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?")
_DECIMAL_ERROR = 1e-6  # absolute or relative, as contests usually allow
_DEFINITION = re.compile(r"^(?:def|class) (\w+)", re.MULTILINE)
_CODE_START = re.compile(r"^(?=(?:def|class|import|from) |@)", re.MULTILINE)
_PROSE = re.compile(r"[A-Z][a-z]*,? [a-z`]")
_MAX_CHARS = 100_000  # characters that are parsed outside the sandbox


async def grade_code(task: Task, answer: str, sandbox: Sandbox) -> Grade:
    tests = task.tests
    if tests is None or not (tests.checks.strip() or tests.stdin):
        return Grade(None, "the task has no tests")
    failure = ""
    if tests.checks.strip():
        failure = await _run_checks(task, tests, answer, sandbox)
    if tests.stdin and not failure:
        failure = await _run_cases(tests, _whole_program(answer), sandbox)
    return Grade(not failure, failure[:300])


async def _run_checks(task: Task, tests: CodeTests, answer: str, sandbox: Sandbox) -> str:
    # A task may ask for a function called `sum`.
    own_names = [tests.entry_point, *re.findall(r"^def (\w+)", "\n".join(task.answers), re.M)]
    call = f"main({_function_sources(answer, tests)!r}, {tests.checks!r}, {own_names!r})"
    marker = secrets.token_hex(16)
    run = await sandbox.run(f"{_harness()}\n{call}", stdin=marker)
    if run.stdout == marker:
        return ""
    return re.sub(r" \(line \d+\)$", "", run.failure) or "exited before the tests had ended"


@functools.cache
def _harness() -> str:
    return importlib.resources.files("coa_core.graders").joinpath("harness.py").read_text("utf-8")


async def _run_cases(tests: CodeTests, program: str, sandbox: Sandbox) -> str:
    """Returns the first failure, or "". The expected output never enters the sandbox."""
    for number, (stdin, expected) in enumerate(zip(tests.stdin, tests.stdout, strict=True), 1):
        run = await sandbox.run(program, stdin)
        if run.failure or not _same_output(expected, run.stdout):
            return f"test {number}: {run.failure or 'wrong output'}"
    return ""


def _same_output(expected: str, printed: str) -> bool:
    """Compares two outputs line by line and word by word."""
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


def _whole_program(answer: str) -> str:
    """Returns the last block that reads input or prints, since sample output may follow it."""
    blocks = _blocks(answer)
    programs = [block for block in blocks if re.search(r"\b(?:input|stdin|print|stdout)\b", block)]
    return textwrap.dedent((programs or blocks)[-1])


def _function_sources(answer: str, tests: CodeTests) -> list[str]:
    """Returns the sources to run in turn, after which the entry point is defined."""
    blocks = _blocks(answer)
    flush = [textwrap.dedent(block) for block in blocks]
    wanted = {tests.entry_point} if tests.entry_point else set(re.findall(r"\w+", tests.checks))
    defining = [i for i, block in enumerate(flush) if wanted & set(_DEFINITION.findall(block))]
    if defining:  # other blocks are drafts of it, examples of its use, or its helpers
        solution = flush[defining[-1]]
        names = set(_DEFINITION.findall(solution))
        others = [block for block in flush if not names & set(_DEFINITION.findall(block))]
        return [*_stub_alone(tests.stub), *filter(_only_defines, others), _without_prose(solution)]
    if not tests.stub.strip():
        return [flush[-1]]
    body = ([block for block in blocks if "return" in block] or blocks)[-1].lstrip("\r\n")
    if re.match(rf"{re.escape(tests.entry_point)} *=", body):
        return [*_stub_alone(tests.stub), body]
    stub = tests.stub.rstrip() + "\n"
    # The body may be indented already, flush left, or stripped on its first line only.
    bodies = [body] if body[:1].isspace() else [textwrap.indent(body, "    "), f"    {body}"]
    bodies.append(textwrap.indent(textwrap.dedent(body), "    "))
    return [stub + next((b for b in bodies if _parsed(stub + b)), bodies[0])]


def _blocks(answer: str) -> list[str]:
    found = fences(answer)
    if found and _parsed(answer):  # the fence is inside a string
        return [answer]
    labelled = [fence.body for fence in found if fence.language and fence.language in PYTHON]
    unlabelled = [fence.body for fence in found if not fence.language and fence.body.strip()]
    # A completion may close a fence that its prompt opened.
    return labelled or unlabelled or [answer[: found[0].start] if found else answer.rstrip("`")]


def _without_prose(block: str) -> str:
    """Strips the sentence or two that may come before and after unfenced code."""
    paragraphs = _CODE_START.split(block, maxsplit=1)[-1].split("\n\n")
    ends = range(len(paragraphs), max(len(paragraphs) - 3, 0), -1)
    # What is dropped must be prose, or a program with a syntax error could pass.
    prose_after = (end for end in ends if all(map(_PROSE.match, filter(None, paragraphs[end:]))))
    trimmed = ("\n\n".join(paragraphs[:end]) for end in prose_after)
    return next((source for source in (block, *trimmed) if _parsed(source)), block)


def _stub_alone(stub: str) -> list[str]:
    """Returns the stub as runnable source, so that its imports and helpers are defined."""
    completed = (stub, stub.rstrip() + "\n    pass")
    return [source for source in completed if source and _parsed(source)][:1]


def _only_defines(source: str) -> bool:
    tree = _parsed(source)
    kinds = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef)
    return tree is not None and all(isinstance(statement, kinds) for statement in tree.body)


def _parsed(source: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source) if len(source) <= _MAX_CHARS else None
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
