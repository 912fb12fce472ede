"""When two responses give the same answer, without knowing the right one: for votes."""

import re

from coa_core.graders.answers import boxed, final_answer, statements, unstyled
from coa_core.graders.choice import letter_of
from coa_core.graders.numbers import plain_number
from coa_core.graders.text import normalise
from coa_core.sandbox.fences import fences
from coa_core.types import Kind

_NUMBER = re.compile(r"-?\d[\d,]*(?:\.\d+)?")


def answer_key(kind: Kind, response: str) -> str | None:
    """None if there is no answer. Programs count as the same only if they are spelt the same."""
    if (answer := final_answer(response)) is None:
        return None
    if kind == "code":
        return "".join(next((fence.body for fence in fences(answer)), answer).split()) or None
    if kind == "choice" and (letter := letter_of(answer)):
        return letter
    marked = [*boxed(answer), *(text.partition("\n")[0] for text in statements(answer))]
    stated = unstyled(marked[0] if marked else answer)
    if kind != "math":
        return normalise(stated) or None
    numbers = _NUMBER.findall(stated)
    in_prose = bool(re.search(r"(?<!\\)\b[A-Za-z]{3,} ", stated))
    last = numbers[-1] if numbers and in_prose else stated.strip("$. ")
    value = plain_number(last.replace(",", ""))
    return "".join(last.split()) if value is None else str(value)
