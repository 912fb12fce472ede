"""A cascade asks members in turn, until one of the answers so far is likely enough to be right.

That probability is a logistic function of the evidence. The search fits it and replays it with the
same arithmetic, on many tasks at once.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import Field, NonNegativeInt

from coa_core.system.settings import Settings
from coa_core.xmas.role_assignment import ALL
from coa_core.xmas.team import Checked, Team

PROGRAM = "cascade"
OWN_FEATURES = ("bias", "passed", "failed", "doubt")
SHARED_FEATURES = ("agrees", "repeats")  # counts of the same answer: of other members, of its own


class Move(Settings):
    """One request to a member."""

    member: str
    sample: NonNegativeInt = 0  # Sample 0 is greedy.
    revises: str | None = None  # It is shown this member's first answer, and only if that failed.


class Step(Move):
    weights: dict[str, float] = {}  # in the log-odds that its answer is right, by feature
    enough: float | None = None  # The cascade ends here if an answer has this probability.

    @property
    def move(self) -> Move:
        return Move(member=self.member, sample=self.sample, revises=self.revises)


class Plan(Settings):
    steps: tuple[Step, ...] = Field(min_length=1)
    weights: dict[str, float] = {}  # of the features that all steps share

    @property
    def vector(self) -> np.ndarray:
        own = [step.weights.get(name, 0) for step in self.steps for name in OWN_FEATURES]
        return np.array([*own, *(self.weights.get(name, 0) for name in SHARED_FEATURES)])


class Evidence(NamedTuple):
    """What some moves gave on some tasks."""

    own: np.ndarray  # [tasks, moves, own features]
    answered: np.ndarray  # [tasks, moves]
    same: np.ndarray  # [tasks, moves, moves]: whether two answers agree
    members: np.ndarray  # [moves]

    @classmethod
    def of(
        cls,
        moves: Sequence[Move],
        answers: Sequence[Sequence[Checked | None]],
        keys: Sequence[Sequence[str | None]],
    ) -> Self:
        """`answers` and `keys` have a row for each task. None is a move that was skipped."""
        same = [[[bool(one) and one == other for other in row] for one in row] for row in keys]
        return cls(
            np.array([list(map(_features, row)) for row in answers]),
            np.array([[bool(each and each.text) for each in row] for row in answers]),
            np.array(same) & ~np.eye(len(moves), dtype=bool),
            np.array([move.member for move in moves]),
        )

    def part(self, tasks: np.ndarray, moves: np.ndarray) -> "Evidence":
        own, answered = self.own[np.ix_(tasks, moves)], self.answered[np.ix_(tasks, moves)]
        return Evidence(own, answered, self.same[np.ix_(tasks, moves, moves)], self.members[moves])

    def features(self, made: int) -> np.ndarray:
        """Returns [tasks, made, weights]: what is known of each answer after `made` moves."""
        tasks, moves, _ = self.own.shape
        own = self.own[:, :made, None] * np.eye(moves)[:made, :, None]
        same, alike = self.same[:, :made, :made], self.members[:made, None] == self.members[:made]
        shared = np.stack([(same & ~alike).sum(-1), (same & alike).sum(-1)], -1)
        return np.concatenate([own.reshape(tasks, made, -1), shared], -1)

    def best(self, vector: np.ndarray, made: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns each task's likeliest answer after `made` moves, and its probability."""
        odds = np.where(self.answered[:, :made], self.features(made) @ vector, -np.inf)
        return odds.argmax(1), sigmoid(odds.max(1))


def sigmoid(log_odds: Any) -> Any:
    return (1 + np.tanh(log_odds / 2)) / 2


async def cascade(team: Team, plans: Mapping[str, Plan]) -> str:
    plan = plans.get(team.domain, plans[ALL])
    moves, vector = [step.move for step in plan.steps], plan.vector
    answers: list[Checked | None] = [None] * len(moves)
    for at, step in enumerate(plan.steps):
        answers[at] = await make(team, step, dict(zip(moves, answers, strict=True)))
        evidence = Evidence.of(moves, [answers], [await keys_of(team, answers)])
        (best,), (probability,) = evidence.best(vector, at + 1)
        if step.enough is not None and probability >= step.enough:
            break
    team.answered_by, answer = moves[best].member, answers[best]
    return answer.text if answer else ""


async def make(team: Team, move: Move, earlier: Mapping[Move, Checked | None]) -> Checked | None:
    """Returns the move's answer, or None if it revises an answer that has not failed."""
    if move.revises is None:
        return await team.attempt(move.member, move.sample)
    draft = earlier.get(Move(member=move.revises))
    return await team.attempt(move.member, draft=draft) if draft and draft.failed else None


async def keys_of(team: Team, answers: Sequence[Checked | None]) -> list[str | None]:
    texts = [answer.text if answer else "" for answer in answers]
    return await team.keys(texts) if sum(map(bool, texts)) > 1 else [None] * len(texts)


def once(member: str) -> Plan:
    return Plan(steps=(Step(member=member),))


def with_second_try(member: str) -> Plan:
    """Returns the plan that shows a member its failed answer. A second failure replaces nothing."""
    first = Step(member=member, weights={"failed": -2}, enough=0.5)
    second = Step(member=member, revises=member, weights={"bias": -1, "failed": -2})
    return Plan(steps=(first, second))


def _features(answer: Checked | None) -> list[float]:
    """Doubt is the logarithm of the reply's surprisal, which spans several orders of magnitude."""
    if answer is None:
        return [0] * len(OWN_FEATURES)
    doubt = 0 if answer.logprob is None else math.log(0.01 - min(answer.logprob, 0))
    return [1, answer.check.passed is True, answer.failed, doubt]
