import pytest

from coa_core.errors import Outage
from coa_core.evaluation.attempts import Attempt, Examiner, Paper, summarise
from coa_core.evaluation.grid import Bench, Caller, best_model, cells
from coa_core.evaluation.intervals import paired_difference, wilson
from coa_core.evaluation.journal import Journal
from coa_core.rollouts.usage import Usage
from coa_core.types import Grade, Task
from tests.tiny import ScriptedChat


def examiner(folder, max_outage_share):
    return Examiner(exact, max_outage_share, 4, Journal(folder, 100, lambda: None))


async def exact(task, response):
    return Grade(None, "no verdict") if response == "?" else Grade(response == task.answers[0])


def test_wilson_interval_against_newcombes_table():
    assert wilson(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert wilson(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)


def test_paired_interval():
    # 15 wins and 5 losses in 98: centre 10/100, half-width 1.96·√(21 − 1)/100.
    pairs = [(True, False)] * 15 + [(False, True)] * 5 + [(True, True)] * 78
    assert list(paired_difference(pairs).values()) == pytest.approx(
        [10 / 98, 0.01235, 0.18765], abs=1e-5
    )
    tied = paired_difference([(True, True)] * 9)
    assert tied["ci_low"] < 0 < tied["ci_high"]


async def test_e4_unanswered_tasks_stay_in_the_denominator_and_outages_leave_it(tmp_path):
    cost = Usage(prompt_tokens=7, generated_tokens=3)
    attempts = [
        Attempt(text, cut, cost)
        for text, cut in [("a", 0), ("b", 0), (None, 1), (None, 0), ("?", 0)]
    ]

    async def solver(problem):
        assert not hasattr(problem, "answers")
        if problem.id == "5":
            raise Outage("down")
        return attempts[int(problem.id)]

    tasks = [Task(str(n), "q", ("a",), "text", "lookup") for n in range(6)]
    (results,) = await examiner(tmp_path, 0.5).examine("a", [Paper(solver, tasks)])
    assert " ".join(results["outcome"]) == "right wrong truncated malformed ungraded outage"
    summary = summarise(results)
    assert (summary["accuracy"], summary["n"], summary["tokens_per_task"]) == (0.25, 4, 10)
    with pytest.raises(Outage, match="2 of 6"):
        await examiner(tmp_path, 0.1).examine("b", [Paper(solver, tasks)])
    assert not list(tmp_path.glob("b*"))  # so the next run tries them again


async def test_the_bench_finds_planted_skills(tmp_path):
    def skilled(domain, cue, reply):
        return ScriptedChat(lambda text: reply if domain in text and cue in text else "no")

    pool = {
        "nobody": ScriptedChat("no"),
        "mathematician": skilled("math", "", "yes"),
        "merger": skilled("", "Candidate", "yes"),
        "critic": skilled("", "Proposed: no", "Incorrect."),
        "planner": skilled("", "numbered list", "1. oracle"),
    }
    helper = skilled("", "Your role: oracle", "yes")
    tasks = [Task(f"{d}{n}", d, ("yes",), "text", d) for d in ("math", "code") for n in range(2)]
    bench = Bench(examiner(tmp_path, 0), Caller(10, 0.5, 0), [helper], max_roles=2)
    grid = cells(await bench.run(pool, tasks))
    assert (len(grid), set(grid["n"])) == (5 * 5 * 2, {2})
    assert best_model(grid, "qa", "math") == best_model(grid, "revise", "math") == "mathematician"
    assert best_model(grid, "aggregation", "code") == "merger"
    assert best_model(grid, "evaluation", "code") == "critic"
    assert best_model(grid, "planning", "math") == "planner"
    assert len(helper.requests) == 4 + 4  # drafts are made once; one planner gave a plan
