"""Reading what the teacher's agents reply."""

import re
from typing import NamedTuple, Self

from coa_core.graders.expressions import offered_expression
from coa_core.graders.numbers import plain_number
from coa_core.rollouts.tags import ERROR
from coa_core.sandbox.fences import PYTHON, fences


class Code(NamedTuple):
    program: str
    stdin: str

    @classmethod
    def read(cls, reply: str, stdin: str = "") -> Self:
        found = fences(reply)
        program = next((fence.body for fence in found if fence.language in PYTHON), reply)
        return cls(program.strip(), next((f.body for f in found if f.language == "sh"), stdin))

    @property
    def call(self) -> str:
        return f"```py\n{self.program}\n```" + (f"\n```sh\n{self.stdin}```" if self.stdin else "")

    @property
    def solution(self) -> str:
        """A function without the closing `print` lines that tried it out."""
        tried = re.search("^def ", self.program, re.M) and not re.search(
            r"\binput\(|\bstdin\b", self.program
        )
        program = re.sub(r"(\n+print\(.*\))+\Z", "", self.program) if tried else self.program
        return f"```py\n{program}\n```"


def result_of(thought: str) -> str:
    """What follows the last `Result:`, or all of a reply that has none."""
    return re.split(r"\bResult\W{0,2}:", thought)[-1].strip("*` \n")


def is_grounded(result: str, text: str) -> bool:
    """Whether the text holds every word of the result. Small readers invent names."""
    words = set(re.findall(r"\w+", result.casefold())) - {"the", "yes", "no"}
    return words <= set(re.findall(r"\w+", text.casefold()))


def numbers_differ(solution: str, answer: str) -> bool:
    """Whether both end in a plain number, and rounding does not explain the difference."""
    texts = [offered_expression(each, "") for each in (solution, answer)]
    ours, theirs = map(plain_number, texts)
    if ours is None or theirs is None:
        return False
    places = min(len(text.partition(".")[2]) for text in texts)
    return 2 * abs(ours - theirs) * 10**places > 1


def is_error(output: str) -> bool:
    return re.search(ERROR, output) is not None
