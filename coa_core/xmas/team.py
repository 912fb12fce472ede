"""Defines the API of a team program, and runs teams and lone members as solvers."""

import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from coa_core.graders.keys import answer_key
from coa_core.rollouts.attempt import Attempt
from coa_core.rollouts.episode import Session
from coa_core.rollouts.prompting import majority
from coa_core.system.concurrency import gather
from coa_core.system.errors import UserError
from coa_core.types import Chat, Problem, Reply, Task, derive_seed
from coa_core.xmas.checker import Check, Checker
from coa_core.xmas.functions import Calls, Function, read_list, read_verdict

T = TypeVar("T")
Keys = Callable[[Problem, Sequence[str]], Awaitable[list[str | None]]]  # equal for equal answers


async def _text_keys(problem: Problem, answers: Sequence[str]) -> list[str | None]:
    return [answer_key(problem.kind, answer) for answer in answers]


class Verdict(NamedTuple):
    accepted: bool
    feedback: str


class Checked(NamedTuple):
    """A member's answer, with the evidence on it."""

    text: str
    check: Check
    logprob: float | None

    @property
    def failed(self) -> bool:
        return self.check.passed is False


class Team:
    """A team at work on one question. On a malformed reply, a method counts a fallback."""

    def __init__(
        self,
        calls: Calls,
        members: Mapping[Function, Chat],
        pool: Mapping[str, Chat] = {},
        keys: Keys = _text_keys,
    ) -> None:
        self._pool, self._keys = {name: (m, calls.anew()) for name, m in pool.items()}, keys
        self._calls, self._kind, self._members = calls, calls.problem.kind, members
        self.question, self.domain = calls.problem.question, calls.problem.domain
        self.fallbacks = Counter[Function]()
        self.cut_off: set[str] = set()  # replies that ran out of tokens
        self.answered_by = ""  # the member whose answer the program chose, if it says so

    async def answer(self, guidance: str = "") -> str:
        """Returns an answer, or falls back to "", which has no vote and is never merged."""
        return self._text_or("", "qa", await self._calls.answer(self._members["qa"], guidance))

    async def ask(self, member: str) -> str:
        """Returns a new answer from the named member of the pool, or falls back to ""."""
        model, calls = self._named(member)
        return self._text_or("", "qa", await calls.answer(model))

    async def attempt(self, member: str, sample: int = 0, draft: Checked | None = None) -> Checked:
        """Returns the member's answer of this number, or its revision of a draft, and checks it."""
        model, calls = self._named(member)
        if draft:
            check = draft.check
            reply = await calls.anew().revise(model, check.draft or draft.text, check.feedback)
        else:
            reply = await calls.sample(model, sample)
        text = self._text_or("", "revise" if draft else "qa", reply)
        return Checked(text, await calls.checker(calls.problem, reply), reply.logprob)

    async def revise(self, draft: str, feedback: str = "") -> str:
        """Returns a revised answer, or falls back to the draft."""
        reply = await self._calls.revise(self._members["revise"], draft, feedback)
        return self._text_or(draft, "revise", reply)

    async def aggregate(self, answers: Sequence[str]) -> str:
        """Returns a merged answer, or falls back to the majority's."""
        reply = await self._calls.aggregate(self._members["aggregation"], [a for a in answers if a])
        return self._text_or(self.vote(answers)[0], "aggregation", reply)

    async def rank(self, answers: Sequence[str], keep: int) -> list[str]:
        """Returns the best `keep` answers, or falls back to the first ones."""
        places = await self._calls.rank(self._members["aggregation"], answers, keep)
        self.fallbacks["aggregation"] += len(places) < min(keep, len(answers))
        return [answers[at] for at in dict.fromkeys([*places, *range(len(answers))])][:keep]

    async def evaluate(self, answer: str, guidance: str = "") -> Verdict:
        """Returns a verdict on the answer, or falls back to accepting it."""
        reply = await self._calls.evaluate(self._members["evaluation"], answer, guidance)
        verdict = read_verdict(reply.text)
        self.fallbacks["evaluation"] += verdict is None
        return Verdict(verdict is not False, reply.text)

    async def plan(self, what: str, count: int, guidance: str = "") -> list[str]:
        """Returns `count` items, with "" for those that the planner leaves out."""
        reply = await self._calls.plan(self._members["planning"], what, count, guidance)
        items = read_list(reply.text)[:count]
        self.fallbacks["planning"] += not items
        return items + [""] * (count - len(items))

    def vote(self, answers: Sequence[str]) -> tuple[str, float]:
        """Returns the commonest answer, and the share of all answers that agree with it."""
        return _leader(answers, [answer_key(self._kind, answer) for answer in answers])

    async def poll(self, answers: Sequence[str]) -> tuple[str, float]:
        """Votes like `vote`, but programs and queries are run, and agree if their outputs do.

        If none has an output, their text decides and the share is 0. Even a right one may be empty.
        """
        keys = await self.keys(answers)
        return _leader(answers, keys) if any(keys) else (self.vote(answers)[0], 0.0)

    async def keys(self, answers: Sequence[str]) -> list[str | None]:
        return await self._keys(self._calls.problem, answers)

    async def together(self, calls: Iterable[Awaitable[T]]) -> list[T]:
        """Use this in place of asyncio.gather, so that local models batch the calls."""
        return await gather(calls)

    def result(self, answer: str) -> Attempt:
        return Attempt(
            answer or None,
            answer in self.cut_off,
            self._calls.session.usage,
            fallbacks=sorted(self.fallbacks.elements()),
            member=self.answered_by,
        )

    def _named(self, member: str) -> tuple[Chat, Calls]:
        if member not in self._pool:
            raise UserError(f"A team asks {member!r}, and its members are {list(self._pool)}.")
        return self._pool[member]

    def _text_or(self, fallback: str, function: Function, reply: Reply) -> str:
        usable = answer_key(self._kind, reply.text) is not None
        if reply.truncated:
            self.cut_off.add(reply.text if usable else "")
        self.fallbacks[function] += not usable
        return reply.text if usable else fallback


@dataclass(frozen=True)
class TeamSolver:
    max_tokens: int
    temperature: float
    seed: int
    keys: Keys = _text_keys
    checker: Checker = field(default_factory=Checker)

    def calls(self, problem: Problem, *salt: object) -> Calls:
        session = Session(derive_seed(self.seed, problem.id, *salt))
        return Calls(problem, session, self.max_tokens, self.temperature, self.checker)

    def team(
        self, problem: Problem, members: Mapping[Function, Chat], pool: Mapping[str, Chat]
    ) -> Team:
        return Team(self.calls(problem), members, pool, self.keys)

    async def alone(self, model: Chat, problem: Problem, *salt: object) -> Attempt:
        calls = self.calls(problem, *salt)
        return replied(await calls.answer(model), calls)

    async def sample(self, model: Chat, number: int, problem: Problem) -> Attempt:
        """Makes the same call as a cascade's sample of this number."""
        calls = self.calls(problem)
        return replied(await calls.sample(model, number), calls)

    async def together(
        self,
        program: Callable[[Team], Awaitable[str]],
        members: Mapping[Function, Chat],
        problem: Problem,
        pool: Mapping[str, Chat] = {},
    ) -> Attempt:
        answer = await program(team := self.team(problem, members, pool))
        if not isinstance(answer, str):
            raise UserError(
                f"A team program returned a {type(answer).__name__}. Return its answer as text."
            )
        return team.result(answer)


def replied(reply: Reply, calls: Calls) -> Attempt:
    return Attempt(reply.text or None, reply.truncated, calls.session.usage)


def for_teams(tasks: list[Task]) -> list[Task]:
    """Drops the tasks graded on a final state. A team's members work apart, so it has none."""
    kept = [task for task in tasks if task.kind != "state"]
    if tasks and not kept:
        raise UserError(
            "Every task is graded on a final state, which a team does not have. "
            "Set xmas_bench.enabled to false, and leave out evaluate.ways."
        )
    if lost := len(tasks) - len(kept):
        logging.getLogger(__name__).warning("Teams skip %d tasks graded on a final state.", lost)
    return kept


def _leader(answers: Sequence[str], keys: list[str | None]) -> tuple[str, float]:
    if not any(keys):
        return "", 0.0
    winner = majority(keys)
    return answers[winner], keys.count(keys[winner]) / len(keys)
