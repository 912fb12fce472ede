"""The `code` agent's tool: run Python and show what it printed."""

import re
import textwrap

from coa_core.sandbox.fences import PYTHON, fences
from coa_core.sandbox.runner import Sandbox

_SHOWN = 1536  # characters of output, head and tail together
_ERROR_SHOWN = 300
_ADDRESS = re.compile(r"(?<= at 0x)[0-9a-f]{6,}(?=>)")  # differs from run to run


class PythonTool:
    tag = "code"
    description = (
        "Runs the Python in a ```py fence and shows what it prints. "
        "An optional ```sh fence holds its standard input."
    )

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox

    async def __call__(self, text: str) -> str:
        code, stdin = _split(text)
        if not code.strip():
            return "Error: no Python code was given."
        run = await self._sandbox.run(code, stdin)
        printed = _shorten(_ADDRESS.sub("…", run.stdout.strip()), _SHOWN)
        if not run.failure:
            return printed or "Nothing was printed."
        error = _shorten(_ADDRESS.sub("…", run.failure), _ERROR_SHOWN)
        label = "" if re.match(r"[\w.]*(Error|Exception)\b", error) else "Error: "
        return f"{printed}\n{label}{error}".strip()


def _split(text: str) -> tuple[str, str]:
    """Returns the program and its standard input."""
    found = fences(text)
    programs = [textwrap.dedent(fence.body) for fence in found if fence.language in PYTHON]
    inputs = [fence.body for fence in found if fence.language in ("sh", "bash", "shell")]
    bare = textwrap.dedent(text[: found[0].start] if found else text).strip()
    return "".join(programs) or bare, "".join(inputs)


def _shorten(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]} … [{len(text) - limit} characters cut] … {text[-limit // 2 :]}"
