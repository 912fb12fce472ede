"""Systems that select an answer, where the paper's teams discuss one."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from coa_core.xmas.router import route
from coa_core.xmas.team import Team


async def router(team: Team, members: Sequence[str], weights: dict[str, Any]) -> str:
    """Asks the member that did best on dev questions with words like this one's."""
    return await team.ask(members[route(team.question, weights)])


async def cascade(team: Team, cheap: Sequence[str], dear: str) -> str:
    """Asks the dearer member only if the cheap samples disagree."""
    answer, share = await team.poll(await team.together(map(team.ask, cheap)))
    return answer if share == 1 else await team.ask(dear) or answer


async def most_consistent(team: Team, members: Sequence[str], samples: int = 3) -> str:
    """The answer of the member that agrees most with itself. Ties go to the earlier member, so the
    later ones are not asked once one is unanimous."""
    best, most = "", 0.0
    for member in members:
        answer, share = await team.poll(await team.together(map(team.ask, [member] * samples)))
        best, most = (answer, share) if share > most else (best, most)
        if most == 1:
            break
    return best


async def early_vote(team: Team, member: str, most: int = 5) -> str:
    """A vote that stops as soon as one answer has two thirds of it, and at least two samples."""
    answers = await team.together(map(team.ask, [member] * 2))
    while (leader := await team.poll(answers))[1] < 2 / 3 and len(answers) < most:
        answers.append(await team.ask(member))
    return leader[0]


SELECTORS: dict[str, Callable[..., Awaitable[str]]] = {
    "router": router,
    "cascade": cascade,
    "most_consistent": most_consistent,
    "early_vote": early_vote,
}
