import pytest

from coa_core.comas.revision import revised
from coa_core.rollouts.attempt import Attempt
from coa_core.rollouts.tags import Block
from coa_core.types import Problem


def ran(query):
    return Attempt(query, blocks=[Block("sql", query), Block("observation", f"rows of {query}")])


async def keys(problem, responses):
    return [None if each == "empty" else each for each in responses]


@pytest.mark.parametrize(
    ("own", "theirs", "second", "counts", "shown"),
    [
        ("A", ["B", "B", "A"], "B", "A", None),
        ("A", ["empty"], "B", "A", None),
        ("A", ["C", "B", "B", "empty", "empty", "empty"], "B", "B", "B"),
        ("empty", ["B", "empty"], "C", "C", "B"),
        ("A", ["B"], "empty", "A", "B"),
    ],
)
async def test_only_an_agent_that_no_learner_agrees_with_sees_their_evidence(
    own, theirs, second, counts, shown
):
    asked = []

    async def solver(problem):
        asked.append(problem.question)
        return ran(second if asked[1:] else own)

    found = await revised(solver, keys, Problem("1", "How many?", "sql", ""), [*map(ran, theirs)])
    assert (found.response, asked[0], len(asked)) == (counts, "How many?", 2 if shown else 1)
    assert not shown or f"attempt: {shown}\nResult: rows of {shown}\n" in asked[1]
