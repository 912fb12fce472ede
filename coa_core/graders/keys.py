"""Keys for voting, which are equal when two responses give the same answer. No gold is needed."""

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
    """Returns the episode's vote key. In a `state` task, episodes with the same calls agree."""
    if response is None or kind != "state":
        return response and answer_key(kind, response)
    calls = {"".join(str(b).split()) for b in blocks if b.tag not in (*ROLE_TAGS, *SUPPLIED)}
    return repr(sorted(calls))


def answer_key(kind: Kind, response: str) -> str | None:
    """Returns the vote key, or None for no answer. Programs agree only if their text does."""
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
