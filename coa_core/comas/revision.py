"""A frozen agent that disagrees with the learners sees their evidence, and may revise.

It is asked only about queries, where a result can be checked against the question. Shown a mere
answer, a model tends to adopt it, and the learners would be paid for agreeing with themselves.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from coa_core.graders.agreement import Agreement
from coa_core.rollouts.attempt import Attempt, Solver
from coa_core.rollouts.prompting import majority
from coa_core.rollouts.tags import SQL, is_failed_query
from coa_core.types import Problem

_REQUEST = (
    "{}\n\nAnother agent's attempt: {}\nResult: {}\n"
    "Check it against the question. Keep it if it is right, and otherwise mend it."
)


async def revised(
    solver: Solver, keys: Agreement, problem: Problem, theirs: Sequence[Attempt]
) -> Attempt:
    """Returns the solver's solution. If none of `theirs` reaches it, the solver sees their
    commonest outcome and solves again. That solution counts if it has an outcome."""
    own = await solver(problem)
    key, *others = await keys(problem, [each.response for each in (own, *theirs)])
    if not any(others) or (key and key in others):
        return own
    worked = [
        (call.text, result.text)
        for call, result in pairwise(theirs[majority(others)].blocks)
        if call.tag == SQL and result.tag == "observation" and not is_failed_query(result.text)
    ]
    if not worked:
        return own
    again = await solver(replace(problem, question=_REQUEST.format(problem.question, *worked[-1])))
    return again if any(await keys(problem, [again.response])) else own
