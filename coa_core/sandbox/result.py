"""How a run ended."""

import re
import signal
from dataclasses import dataclass
from typing import Literal

_LIMITS = {"time": "timed out", "output": "printed too much", "disk": "wrote too much to files"}
_FRAME = re.compile(r'^  File "(.*)", line (\d+).*\n(?: .*\n)*?(?=\S|  File)', re.MULTILINE)


@dataclass(frozen=True)
class Run:
    stdout: str
    stderr: str
    exit_code: int | None  # negative for a signal; None when a limit stopped the program
    limit: Literal["time", "output", "disk"] | None = None

    @property
    def failure(self) -> str:
        """One line on what went wrong; empty when nothing did."""
        if self.exit_code is None:
            return _LIMITS[self.limit or "output"]
        if self.exit_code < 0:
            return f"killed by a signal: {signal.strsignal(-self.exit_code)}"
        if self.exit_code > 0:
            return last_error(self.stderr) or f"exit status {self.exit_code}"
        return ""


def last_error(stderr: str) -> str:
    """The exception of the last traceback with the program's line number, or the last line."""
    stderr = stderr[-(2**16) :]
    frames = list(_FRAME.finditer(stderr))
    if not frames:
        return stderr.strip().rpartition("\n")[2]
    error = stderr[frames[-1].end() :].partition("\n")[0].strip()
    lines = [frame[2] for frame in frames if frame[1] == "<code>"]
    return f"{error} (line {lines[-1]})" if lines else error
