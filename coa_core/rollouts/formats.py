"""A format says how blocks are spelt in tokens. Nothing else knows."""

from collections.abc import Collection, Sequence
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

    def readable(self, supplied: Sequence[Block]) -> str:
        """Returns them for a transcript, without the chat template's role names."""

    def teach(self, episode: Episode, blocks: Sequence[Block], last: bool) -> None:
        """Appends one turn as if the policy had written it."""


def first_message(question: str, blocks: Sequence[Block]) -> tuple[str, Sequence[Block]]:
    """The question between the environment's context and its opening, and the later blocks."""
    if blocks and blocks[0].tag == CONTEXT:
        question, blocks = f"{blocks[0].text}\n\n{question}", blocks[1:]
    if blocks and blocks[0].tag == USER:
        question, blocks = f"{question}\n\n{blocks[0].text}", blocks[1:]
    return question, blocks


def replay(
    fmt: Format, question: str, blocks: Sequence[Block], unlearnt: Collection[int] = ()
) -> Episode:
    """A trajectory as the policy would have written it, turn by turn.

    A turn whose blocks are at `unlearnt` places stays only as context. So does a query that failed.
    """
    question, later = first_message(question, blocks)
    episode, placed = fmt.start(question), enumerate(later, len(blocks) - len(later))
    turns = [dict(turn) for _, turn in groupby(placed, lambda each: each[1].tag in SUPPLIED)]
    for own, following in zip(turns, [*turns[1:], {}], strict=False):
        turn, results = list(own.values()), list(following.values())
        if turn[0].tag in SUPPLIED:
            fmt.supply(episode, turn)
            continue
        learnt = len(episode.written)
        fmt.teach(episode, turn, last=not results and turn[-1].tag == "answer")
        failed = turn[-1].tag == SQL and results and is_failed_query(results[0].text)
        if failed or max(own) in unlearnt:
            del episode.written[learnt:]
    return episode
