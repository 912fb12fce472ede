"""What any solver gives for one problem, before it is graded."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace

from coa_core.rollouts.agent import Agent, Rollout
from coa_core.rollouts.conversation import run_problem
from coa_core.rollouts.episode import Usage
from coa_core.rollouts.tags import Block
from coa_core.types import Problem, derive_seed


@dataclass(frozen=True)
class Attempt:
    response: str | None  # what is graded; None if there is no answer
    truncated: bool = False
    usage: Usage = field(default_factory=Usage)
    transcript: str = ""
    blocks: Sequence[Block] = ()
    pieces: Sequence[tuple[str, bool]] = ()  # of an agent's: text, and whether it is trained on
    fallbacks: Sequence[str] = ()  # the role or function of each reply that could not be read
    reward: float | None = None  # from its peers
    state_reward: float | None = None  # from its environment
    member: str = ""  # the one whose answer a cascade chose


def tagged(answer: str | None) -> str | None:
    return None if answer is None else str(Block("answer", answer))


def attempt_of(rollout: Rollout) -> Attempt:
    answer, usage = tagged(rollout.answer), rollout.episode.usage
    attempt = Attempt(answer, rollout.truncated, usage, rollout.transcript, rollout.blocks)
    return replace(attempt, pieces=rollout.pieces, state_reward=rollout.state_reward)


Solver = Callable[[Problem], Awaitable[Attempt]]


async def solve(
    agent: Agent, temperature: float, seed: int, problem: Problem, attempt: int = 0
) -> Attempt:
    own = derive_seed(seed, "evaluate", problem.question, *[attempt] * bool(attempt))
    return attempt_of(await run_problem(agent, problem, temperature, own))
