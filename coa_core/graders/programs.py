"""Find the program in an answer. Nothing here runs it."""

import ast
import re
import textwrap
import warnings

from coa_core.sandbox.fences import PYTHON, fences
from coa_core.types import CodeTests

_DEFINITION = re.compile(r"^(?:def|class) (\w+)", re.MULTILINE)
_LONGEST = 100_000  # characters that are parsed outside the sandbox


def whole_program(answer: str) -> str:
    """The last block that reads input or prints, since an example of the output may follow."""
    blocks = _blocks(answer)
    programs = [block for block in blocks if re.search(r"\b(?:input|stdin|print|stdout)\b", block)]
    return textwrap.dedent((programs or blocks)[-1])


def function_sources(answer: str, tests: CodeTests) -> list[str]:
    """The pieces to run in turn, after which the entry point is defined."""
    blocks = _blocks(answer)
    flush = [textwrap.dedent(block) for block in blocks]
    wanted = {tests.entry_point} if tests.entry_point else set(re.findall(r"\w+", tests.checks))
    defining = [i for i, block in enumerate(flush) if wanted & set(_DEFINITION.findall(block))]
    if defining:  # later blocks are examples of its use; earlier ones may hold its helpers
        helpers = [block for block in flush[: defining[-1]] if _only_defines(block)]
        return [*_stub_alone(tests.stub), *helpers, flush[defining[-1]]]
    if not tests.stub.strip():
        return [flush[-1]]
    body = ([block for block in blocks if "return" in block] or blocks)[-1].lstrip("\r\n")
    if re.match(rf"{re.escape(tests.entry_point)} *=", body):
        return [*_stub_alone(tests.stub), body]
    stub = tests.stub.rstrip() + "\n"
    # As written; flush left; or with only its first line stripped.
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


def _stub_alone(stub: str) -> list[str]:
    """For its imports and helpers."""
    completed = (stub, stub.rstrip() + "\n    pass")
    return [source for source in completed if source and _parsed(source)][:1]


def _only_defines(source: str) -> bool:
    tree = _parsed(source)
    kinds = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef)
    return tree is not None and all(isinstance(statement, kinds) for statement in tree.body)


def _parsed(source: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source) if len(source) <= _LONGEST else None
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
