"""When two responses give the same answer, without knowing the right one: for votes."""

from collections.abc import Sequence

from coa_core.graders.answers import boxed, final_answer, statements, unstyled
from coa_core.graders.choice import letter_of
from coa_core.graders.expressions import offered_expression
from coa_core.graders.numbers import plain_number
from coa_core.graders.text import normalise
from coa_core.rollouts.tags import ROLE_TAGS, SUPPLIED, Block
from coa_core.sandbox.fences import fences
from coa_core.types import Kind


def episode_key(kind: Kind, response: str | None, blocks: Sequence[Block]) -> str | None:
    """Where the final state counts, episodes agree if they made the same calls."""
    if response is None or kind != "state":
        return response and answer_key(kind, response)
    calls = {"".join(str(b).split()) for b in blocks if b.tag not in (*ROLE_TAGS, *SUPPLIED)}
    return repr(sorted(calls))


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
    offered = offered_expression(answer, question="") or stated
    value = plain_number(offered)
    return "".join(offered.split()) if value is None else str(value)
