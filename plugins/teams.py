"""Your own teams. Name one in params.yaml:

xmas_design:
  custom:
    second_opinion: {path: plugins.teams:second_opinion}
"""

from coa_core.api import Team


async def second_opinion(team: Team) -> str:
    """Two answers. If they differ, one call merges them."""
    answers = await team.together(team.answer() for _ in range(2))
    answer, agreement = team.vote(answers)
    return answer if agreement == 1 else await team.aggregate(answers)
