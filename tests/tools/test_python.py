import asyncio

import pytest

from coa_core.sandbox.runner import Sandbox
from coa_core.sandbox.settings import SandboxSettings
from coa_core.tools.python import PythonTool


@pytest.fixture(scope="module")
def tool():
    return PythonTool(Sandbox(SandboxSettings()))


@pytest.mark.parametrize(
    ("text", "observation"),
    [
        ("```py\nprint(6 * 7)\n```", "42"),
        ("Let me see.\r\n```Python\r\nprint(6 * 7)\r\n```\r\n", "42"),
        ("```py print(6 * 7)```", "42"),
        ("```\nprint(6 * 7)", "42"),
        ("  x = 6\n  print(x * 7)", "42"),
        ("```py\nprint('```' * 2)\n```", "``````"),
        ("```py\nprint(input(), input())\n```\n```sh\n4\n2\n```", "4 2"),
        ("print(input())\n```sh\n42\n```", "42"),
        ("x = 1", "Nothing was printed."),
        ("```py\n```", "Error: no Python code was given."),
        ("print(1)\nx = {}['k']", "1\nKeyError: 'k' (line 2)"),
        ("x = 1\ndef f(:", "SyntaxError: invalid syntax (line 2)"),
        ("import math\ndef f():\n  math.log(0)\nf()", "ValueError: math domain error (line 3)"),
        ("raise SystemExit(4)", "Error: exit status 4"),
        ("print(map(str, []))", "<map object at 0x…>"),
    ],
)
async def test_observation(tool, text, observation):
    assert await tool(text) == observation


async def test_a_time_out_keeps_what_was_printed():
    tool = PythonTool(Sandbox(SandboxSettings(timeout_s=0.2)))
    assert await tool("print('so far')\nwhile True: pass") == "so far\nError: timed out"


async def test_e1_a_megabyte_of_output_keeps_head_and_tail_and_affects_no_other_call(tool):
    long, short = await asyncio.gather(tool("print('A' + 'x' * 2**20 + 'Z')"), tool("print(1)"))
    head, _, tail = long.split(" … ")
    assert (head, tail, short) == ("A" + "x" * 767, "x" * 767 + "Z", "1")
