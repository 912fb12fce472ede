"""X-MAS-Proto: plan, solve each approach, refine one solution, merge them all."""

from collections.abc import Mapping

from coa_core.concurrency import gather
from coa_core.programs.functions import Calls, Function, read_verdict
from coa_core.types import Chat, Reply


async def proto(
    calls: Calls, roles: Mapping[Function, Chat], approaches: int, cycles: int
) -> Reply:
    """An approach that the planner leaves out is solved unguided. No verdict ends the cycles."""
    ideas = await calls.plan(roles["planning"], "plan", "ways to solve this", approaches)
    hints = [f"Approach: {idea}" for idea in ideas] + [""] * (approaches - len(ideas))
    solved = await gather(calls.answer(roles["qa"], n, hint) for n, hint in enumerate(hints))
    solutions = [reply.text for reply in solved]
    for cycle in range(cycles):
        review = await calls.evaluate(roles["evaluation"], ("review", cycle), solutions[0])
        if read_verdict(review.text) is not False:
            break
        revised = await calls.revise(roles["revise"], ("revise", cycle), solutions[0], review.text)
        solutions[0] = revised.text
    return await calls.aggregate(roles["aggregation"], "merge", solutions)
