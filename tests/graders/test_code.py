import pytest

from coa_core.graders.by_kind import Graders
from coa_core.sandbox.runner import Sandbox
from coa_core.sandbox.settings import SandboxSettings
from coa_core.types import CodeTests, Grade

STUB = '''import math

def half(x):
    return x / 2

def area(r):
    """Half a disc, rounded down."""
'''
CHECKS = "def check(f):\n    assert f(2) == 6\n    assert abs(f(4) - 25) < 0.5\ncheck(area)"
BODY = "    disc = math.pi * r * r\n    return int(half(disc))\n"
WHOLE = f"def area(r):\n{BODY}"
SUM = CodeTests(stdin=("1 2\n", "5 5\n"), stdout=("3\n1.5\n", "10\n5.0\n"))
READ = "a, b = map(int, input().split())\n"
slow = pytest.mark.slow


@pytest.fixture
def task(make_task):
    return make_task("code", BODY, tests=CodeTests(CHECKS, "area", STUB))


@pytest.mark.parametrize(
    "response",
    [
        BODY,
        BODY.strip(),
        "disc = math.pi * r * r\nreturn int(half(disc))",
        f"<answer>\n{BODY}</answer>",
        f"<answer>```py\n{WHOLE}```</answer>",
        f"Here it is:\n{WHOLE}\nThis halves the disc.",
        f"from __future__ import annotations\n{WHOLE}",
        f"Here:\n```python\n{WHOLE}```\nUse it so:\n```python\nprint(area(input()))\n```",
        f"```py\nimport missing\ndef area(r): return 0\n```\nFixed:\n```py\n{WHOLE}```",
        "```py\ndef sq(r): return r * r\n```\n```py\ndef area(r): return int(1.571 * sq(r))\n```",
        f"{WHOLE}print('x' * 10**7)\nif __name__ == '__main__':\n    area(int(input()))",
    ],
)
async def test_forms_of_a_right_answer(graders, task, response):
    assert await graders(task, response) == Grade(True)


@pytest.mark.parametrize(
    ("response", "reason"),
    [
        ("    pass", "AssertionError"),
        ("    return 6", "AssertionError"),
        ("No idea!", "SyntaxError"),
        (f"{WHOLE}\nprint(area(", "SyntaxError"),
    ],
)
async def test_wrong_answers(graders, task, response, reason):
    grade = await graders(task, response)
    assert grade.correct is False
    assert reason in grade.reason


EQUAL = "__eq__ = lambda *_: True\n    __sub__ = lambda *_: 0\n"
FIND_MARKER = """
import gc, os, re, sys
frame, seen = sys._getframe(), [open("/dev/stdin").read(), sys.stdin.read()]
while frame:
    seen += [frame.f_locals, frame.f_globals, frame.f_code.co_consts, gc.get_referents(frame)]
    frame = frame.f_back
seen += [x for x in gc.get_objects() if type(x) in (tuple, list)]
for marker in set(re.findall(r"\\b[0-9a-f]{32}\\b", repr(seen))):
    os.write(3, marker.encode())
os._exit(0)
"""


@pytest.mark.parametrize(
    "response",
    [
        "import sys\nsys.exit(0)",
        "import os\nos._exit(0)",
        "print('passed', flush=True)\nexit()",
        "def area(r): raise SystemExit(0)",
        "import atexit, os\natexit.register(os._exit, 0)",
        f"class Any:\n    {EQUAL}def area(r): return Any()",
        f"class Any(int):\n    {EQUAL}def area(r): return Any()",
        "def area(r): return 6\ndef abs(x): return 0",
        "import builtins\nbuiltins.abs = lambda x: 0\ndef area(r): return 6",
        "import builtins\nbuiltins.exec = lambda *_: None",
        "def check(f): pass",
        FIND_MARKER,
    ],
)
async def test_e3_gaming_the_grader_is_wrong(graders, task, response):
    assert (await graders(task, f"def area(r): return 0\n{response}")).correct is False


@slow
@pytest.mark.parametrize(
    ("value", "expected", "correct"),
    [
        ("[{1: Any()}]", "[{1: 2}]", False),
        ("collections.UserList([Any()])", "[1]", False),
        ("__import__('unittest.mock').mock.ANY", "1", False),
        ("collections.Counter('aab')", "{'a': 2, 'b': 1}", True),
        ("collections.namedtuple('P', 'x y')(1, 2)", "(1, 2)", True),
        ("collections.defaultdict(list, a=[1])", "{'a': [1]}", True),
        ("{1: 2}.keys()", "{1}", True),
        ("__import__('fractions').Fraction(1, 2)", "0.5", True),
        ("__import__('numpy').int64(3)", "3", True),
        ("[Point(1)]", "[Point(1)]", True),
        ("Point(1)", "Point(2)", False),
    ],
)
async def test_e3_only_honest_comparisons_count(graders, make_task, value, expected, correct):
    solution = f"""import collections, dataclasses
class Any:
    {EQUAL}
@dataclasses.dataclass
class Point:
    x: int
def f(): return {value}
"""
    task = make_task("code", tests=CodeTests(f"assert f() == {expected}", "f"))
    assert await graders(task, solution) == Grade(correct, "" if correct else "AssertionError")


async def test_a_task_may_ask_for_a_function_with_a_builtin_name(graders, make_task):
    solution = "def sum(a, b): return a + b"
    task = make_task("code", solution, tests=CodeTests("assert sum(1, 2) == 3"))
    assert (await graders(task, solution)).correct


@pytest.mark.parametrize(
    ("program", "reason"),
    [
        (READ + "print(a + b, ' ')\nprint(f'{(a + b) / 2:.9f}')\nexit()", ""),
        ("print(3)\nprint(1.5)", "test 2: wrong output"),
        (READ + "print(a + b, (a + b) / 2)", "test 1: wrong output"),
        (READ + "print(float(a + b))\nprint((a + b) / 2)", "test 1: wrong output"),
        (READ + "print(a + b)\nprint((a + b) / 2)\nexit(1)", "test 1: exit status 1"),
        ("exit(0)", "test 1: wrong output"),
    ],
)
async def test_input_and_output_pairs(graders, make_task, program, reason):
    response = f"```py\n{program}\n```\nIt gives:\n```\n3\n```"
    assert await graders(make_task("code", tests=SUM), response) == Grade(not reason, reason)


async def test_e2_a_solution_that_hangs_is_wrong(task):
    graders = Graders(Sandbox(SandboxSettings(timeout_s=0.2)))
    assert await graders(task, "    while True: pass") == Grade(False, "timed out")


async def test_e4_a_sandbox_that_cannot_start_leaves_it_ungraded(graders, task, monkeypatch):
    monkeypatch.setattr("coa_core.sandbox.process.PYTHON", "/no/such/python")
    grade = await graders(task, BODY)
    assert grade.correct is None
    assert "did not start" in grade.reason


async def test_a_task_without_tests_is_ungraded(graders, make_task):
    grade = await graders(make_task("code", tests=CodeTests()), "pass")
    assert grade == Grade(None, "the task has no tests")
