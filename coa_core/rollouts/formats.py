"""A format says how blocks are spelt in tokens. Nothing else knows."""

from collections.abc import Sequence
from itertools import groupby
from typing import Literal, NamedTuple, Protocol

from coa_core.rollouts.episode import Episode
from coa_core.rollouts.tags import CONTEXT, SQL, SUPPLIED, USER, Block, is_failed_query
from coa_core.types import Sample

FormatName = Literal["tags", "native"]
BAD_CALL = "bad-call"  # the tag of a call that cannot be run, whose text says why


class ParsedTurn(NamedTuple):
    """What the policy wrote before it stopped. With neither calls nor an answer, it gave up."""

    steps: list[Block]  # of the role agents
    calls: list[Block]
    answer: str | None
    tidy: bool = True  # whether it wrote nothing else

    @property
    def blocks(self) -> list[Block]:
        answer = [] if self.answer is None else [Block("answer", self.answer)]
        return [*self.steps, *self.calls, *answer]


class Format(Protocol):
    @property
    def stop(self) -> tuple[str, ...]: ...

    def start(self, question: str) -> Episode: ...

    def read(self, sample: Sample) -> ParsedTurn: ...

    def supply(self, episode: Episode, blocks: Sequence[Block]) -> None:
        """Appends the results of a turn's calls, or the user's next words. They are masked."""

    def teach(self, episode: Episode, blocks: Sequence[Block], last: bool) -> None:
        """Appends one turn as if the policy had written it."""


def first_message(question: str, blocks: Sequence[Block]) -> tuple[str, Sequence[Block]]:
    """The question between the environment's context and its opening, and the later blocks."""
    if blocks and blocks[0].tag == CONTEXT:
        question, blocks = f"{blocks[0].text}\n\n{question}", blocks[1:]
    if blocks and blocks[0].tag == USER:
        question, blocks = f"{question}\n\n{blocks[0].text}", blocks[1:]
    return question, blocks


def replay(fmt: Format, question: str, blocks: Sequence[Block]) -> Episode:
    """A trajectory as the policy would have written it, turn by turn.

    A query that failed stays as the context of its repair, and is not learnt.
    """
    question, blocks = first_message(question, blocks)
    episode = fmt.start(question)
    turns = [list(turn) for _, turn in groupby(blocks, lambda block: block.tag in SUPPLIED)]
    for turn, following in zip(turns, [*turns[1:], []], strict=False):
        if turn[0].tag in SUPPLIED:
            fmt.supply(episode, turn)
        else:
            learnt = len(episode.written)
            fmt.teach(episode, turn, last=not following)
            if turn[-1].tag == SQL and following and is_failed_query(following[0].text):
                del episode.written[learnt:]
    return episode
