"""Episodes in a terminal. Text from models, tools and users cannot drive it."""

import re
import sys
import textwrap

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    return _CONTROL.sub("\ufffd", text.replace("\r\n", "\n"))


def one_line(text: str, width: int) -> str:
    line = printable(" ".join(text.split()))
    return line if len(line) <= width else f"{line[: width - 1]}…"


def print_block(tag: str, text: str) -> None:
    """The text is indented beside its tag, so no line of it can pass for another block."""
    body = textwrap.indent(printable(text.strip()), " " * 20, lambda _: True).lstrip(" ")
    line = f"  {one_line(tag, 64):<17} {body or '(empty)'}"
    dim = tag == "observation" and sys.stdout.isatty()
    print(f"\x1b[2m{line}\x1b[0m" if dim else line, flush=True)
