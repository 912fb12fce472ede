"""Find the program in an answer. Nothing here runs it."""

import ast
import re
import textwrap
import warnings

from coa_core.sandbox.fences import PYTHON, fences
from coa_core.types import CodeTests

_DEFINITION = re.compile(r"^(?:def|class) (\w+)", re.MULTILINE)
_CODE_START = re.compile(r"^(?=(?:def|class|import|from) |@)", re.MULTILINE)
_PROSE = re.compile(r"[A-Z][a-z]*,? [a-z`]")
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


def _without_prose(block: str) -> str:
    """Unfenced code may have a sentence or two before and after it."""
    paragraphs = _CODE_START.split(block, maxsplit=1)[-1].split("\n\n")
    ends = range(len(paragraphs), max(len(paragraphs) - 3, 0), -1)
    # What is dropped must be prose, or a program with a syntax error could pass.
    prose_after = (end for end in ends if all(map(_PROSE.match, filter(None, paragraphs[end:]))))
    trimmed = ("\n\n".join(paragraphs[:end]) for end in prose_after)
    return next((source for source in (block, *trimmed) if _parsed(source)), block)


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
