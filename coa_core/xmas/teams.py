"""The teams of X-MAS-Design, and the ways in which CoMAS tests a trained agent."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import NamedTuple

from coa_core.xmas.functions import Function, listed
from coa_core.xmas.team import Team


async def single(team: Team) -> str:
    return await team.answer()


async def proto(team: Team, approaches: int = 4, cycles: int = 3) -> str:
    """X-MAS-Proto: plan, solve each approach, refine one solution, merge them all."""
    ideas = await team.plan("ways to solve this", approaches)
    solutions = await team.together(team.answer(_told("Approach", idea)) for idea in ideas)
    solutions[0] = await _refined(team, solutions[0], cycles)
    return await team.aggregate(solutions)


async def debate(team: Team, agents: int = 3, rounds: int = 2) -> str:
    """LLM-Debate: all answer, read each other and answer again; one call merges."""
    answers = await team.together(team.answer() for _ in range(agents))
    for _ in range(rounds - 1):
        views = [answers[own:] + answers[:own] for own in range(agents)]
        answers = await team.together(team.answer(_reading(view)) for view in views)
    return await team.aggregate(answers)


async def agentverse(team: Team, critiques: int = 3, restarts: int = 3) -> str:
    """Two recruited experts solve and criticise; an evaluator accepts, or advises and restarts."""
    advice = solution = ""
    for _ in range(restarts):
        solver, critic = await team.plan("experts to work on this", 2, advice)
        solution = await team.answer(f"{_told('Your role', solver)}\n{advice}".strip()) or solution
        solution = await _refined(team, solution, critiques, _told("Your role", critic))
        verdict = await team.evaluate(solution)
        if verdict.accepted:
            break
        advice = _told("Advice on an earlier try", verdict.feedback)
    return solution


async def dylan(team: Team, agents: int = 4, rounds: int = 3, finalists: int = 2) -> str:
    """DyLAN: each round reads the one before, and a ranker picks who goes into the last."""
    answers = await team.together(team.answer() for _ in range(agents))
    for number in range(2, rounds + 1):
        if (await team.poll(answers))[1] > 2 / 3:
            break
        if number == rounds:
            answers = await team.rank(answers, finalists)
        views = [answers[own:] + answers[:own] for own in range(len(answers))]
        answers = await team.together(team.answer(_reading(view)) for view in views)
    return (await team.poll(answers))[0]


async def consistency(team: Team, samples: int = 5) -> str:
    return await team.aggregate(await team.together(team.answer() for _ in range(samples)))


async def dialogue(team: Team, turns: int = 3) -> str:
    """An assistant, and a model as its user, who accepts the answer or objects."""
    return await _refined(team, await team.answer(), turns - 1, "You asked this question.")


class Design(NamedTuple):
    program: Callable[..., Awaitable[str]]
    calls: Mapping[Function, int]  # the most calls that it makes of each function


TEAMS = {
    "single": Design(single, {"qa": 1}),
    "proto": Design(
        proto, {"planning": 1, "qa": 4, "evaluation": 3, "revise": 3, "aggregation": 1}
    ),
    "debate": Design(debate, {"qa": 6, "aggregation": 1}),
    "agentverse": Design(agentverse, {"planning": 3, "qa": 3, "evaluation": 12, "revise": 9}),
    "dylan": Design(dylan, {"qa": 10, "aggregation": 1}),
    "consistency": Design(consistency, {"qa": 5, "aggregation": 1}),
    "dialogue": Design(dialogue, {"qa": 1, "evaluation": 2, "revise": 2}),
}


async def _refined(team: Team, solution: str, cycles: int, guidance: str = "") -> str:
    for _ in range(cycles):
        verdict = await team.evaluate(solution, guidance)
        if verdict.accepted:
            break
        solution = await team.revise(solution, verdict.feedback)
    return solution


def _told(label: str, text: str) -> str:
    return f"{label}: {text}" if text else ""


def _reading(answers: Sequence[str]) -> str:
    return (
        f"{listed([a for a in answers if a])}The first is yours. Read the others, and answer again."
    )
