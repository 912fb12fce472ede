"""Teams, and lone members, as solvers."""

import logging
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

from coa_core.evaluation.attempts import Attempt
from coa_core.rollouts.usage import Session
from coa_core.system.errors import UserError
from coa_core.types import Chat, Problem, Reply, Task, derive_seed
from coa_core.xmas.functions import Calls, Function
from coa_core.xmas.team import Keys, Team, spelt_keys


def for_teams(tasks: list[Task]) -> list[Task]:
    """A team's members work apart, so it has no one final state that could be graded. Nor are
    they given a task's database."""
    kept = [task for task in tasks if task.kind not in ("state", "sql")]
    if tasks and not kept:
        raise UserError(
            "Every task is graded on a final state or on a database, which a team does not have. "
            "Set xmas_bench.enabled to false, and leave out evaluate.ways."
        )
    if lost := len(tasks) - len(kept):
        logging.getLogger(__name__).warning(
            "Teams skip %d tasks graded on a final state or on a database.", lost
        )
    return kept


@dataclass(frozen=True)
class TeamSolver:
    max_tokens: int
    temperature: float
    seed: int
    keys: Keys = spelt_keys

    def calls(self, problem: Problem, *salt: object) -> Calls:
        session = Session(derive_seed(self.seed, problem.id, *salt))
        return Calls(
            problem.question, session, self.max_tokens, self.temperature, kind=problem.kind
        )

    async def alone(self, model: Chat, problem: Problem, *salt: object) -> Attempt:
        calls = self.calls(problem, *salt)
        return replied(await calls.answer(model), calls)

    async def sample(self, model: Chat, number: int, problem: Problem) -> Attempt:
        """The same call as a system's that asks this model for the `number`th time, from 0."""
        calls = self.calls(problem).anew(made=number)
        return replied(await calls.answer(model), calls)

    async def together(
        self,
        program: Callable[[Team], Awaitable[str]],
        members: Mapping[Function, Chat],
        problem: Problem,
        pool: Mapping[str, Chat] = {},
    ) -> Attempt:
        calls = self.calls(problem)
        answer = await program(team := Team(calls, problem.kind, members, pool, self.keys))
        if not isinstance(answer, str):
            raise UserError(
                f"A team program returned a {type(answer).__name__}. Return its answer as text."
            )
        fallbacks = sorted(team.fallbacks.elements())
        truncated = answer in team.cut_off
        return Attempt(answer or None, truncated, calls.session.usage, fallbacks=fallbacks)


def replied(reply: Reply, calls: Calls) -> Attempt:
    return Attempt(reply.text or None, reply.truncated, calls.session.usage)
