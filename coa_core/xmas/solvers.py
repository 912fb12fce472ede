"""Teams, and lone members, as solvers."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

from coa_core.evaluation.attempts import Attempt
from coa_core.rollouts.usage import Session
from coa_core.system.errors import UserError
from coa_core.types import Chat, Problem, Reply, derive_seed
from coa_core.xmas.functions import Calls, Function
from coa_core.xmas.team import Team


@dataclass(frozen=True)
class Caller:
    max_tokens: int
    temperature: float
    seed: int

    def calls(self, problem: Problem, *salt: object) -> Calls:
        session = Session(derive_seed(self.seed, problem.id, *salt))
        return Calls(problem.question, session, self.max_tokens, self.temperature)

    async def alone(self, model: Chat, problem: Problem, *salt: object) -> Attempt:
        calls = self.calls(problem, *salt)
        return replied(await calls.answer(model), calls)

    async def together(
        self,
        program: Callable[[Team], Awaitable[str]],
        members: Mapping[Function, Chat],
        problem: Problem,
    ) -> Attempt:
        calls = self.calls(problem)
        answer = await program(team := Team(calls, problem.kind, members))
        if not isinstance(answer, str):
            raise UserError(
                f"A team program returned a {type(answer).__name__}. Return its answer as text."
            )
        fallbacks = sorted(team.fallbacks.elements())
        truncated = answer in team.cut_off
        return Attempt(answer or None, truncated, calls.session.usage, fallbacks=fallbacks)


def replied(reply: Reply, calls: Calls) -> Attempt:
    return Attempt(reply.text or None, reply.truncated, calls.session.usage)
