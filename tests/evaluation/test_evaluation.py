from itertools import combinations
from statistics import fmean

import polars as pl
import pytest

from coa_core.comas.audit import audit
from coa_core.evaluation.intervals import paired_difference, wilson
from coa_core.evaluation.journal import Journal
from coa_core.evaluation.runner import EvalJob, EvalRunner
from coa_core.evaluation.scaling import graded, pass_at, unbiased_pass_at, voted
from coa_core.evaluation.summary import summarise
from coa_core.rollouts.attempt import Attempt
from coa_core.rollouts.episode import Session, Usage
from coa_core.system.errors import Outage
from coa_core.types import Grade, Problem, Task
from coa_core.xmas.best_of_n import picked
from coa_core.xmas.functions import Calls
from tests.tiny import ScriptedChat


def runner(folder, max_outage_share):
    return EvalRunner(exact, max_outage_share, 4, Journal(folder, 100, lambda: None))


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


async def test_e4_e7_unanswered_tasks_stay_in_the_denominator_and_outages_leave_it(tmp_path):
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
    (results,) = await runner(tmp_path, 0.5).run("a", [EvalJob(solver, tasks)])
    assert " ".join(results["outcome"]) == "right wrong truncated malformed ungraded outage"
    summary = summarise(results)
    assert (summary["accuracy"], summary["n"], summary["tokens_per_task"]) == (0.25, 4, 10)
    with pytest.raises(Outage, match="2 of 6"):
        await runner(tmp_path, 0.1).run("b", [EvalJob(solver, tasks)])


def test_pass_at_k_is_the_mean_over_all_subsets():
    samples = [True, True, False, False, False, False, False]
    for k in (1, 3, 6):
        assert unbiased_pass_at(k, 2, 7) == pytest.approx(fmean(map(any, combinations(samples, k))))


async def sampled(folder, *by_task):
    def job(number):
        async def solver(problem):
            text = by_task[int(problem.id)][number]
            return Attempt(text, usage=Usage(prompt_tokens=10), pieces=[(f"so {text}", True)])

        return EvalJob(
            solver, [Task(str(n), "q", ("x",), "text", "d") for n in range(len(by_task))]
        )

    return await runner(folder, 1).run("s", list(map(job, range(len(by_task[0])))))


async def test_a_vote_costs_all_its_samples_and_lost_or_silent_ones_have_no_say(tmp_path):
    samples = await sampled(tmp_path, ["y", "x", "x"], [None, None, "x"], ["?", "?", "y"], "???")
    assert list(voted(samples)["outcome"]) == ["right", "right", "wrong", "ungraded"]
    assert summarise(voted(samples))["tokens_per_task"] == 30
    assert pass_at(1, samples) == pytest.approx((2 / 3 + 1 / 3 + 0) / 3)
    assert pass_at(3, samples) == 1


@pytest.mark.parametrize(("pick", "response", "fallbacks"), [("2", "x", 0), ("7 or so", "y", 1)])
async def test_the_selector_sees_each_distinct_answer_once(tmp_path, pick, response, fallbacks):
    (rows,), selector = graded(await sampled(tmp_path, ["y", "y", None, "x"])), ScriptedChat(pick)
    attempt = await picked(selector, Calls(Problem("1", "q", "text", ""), Session(0), 8, 0), rows)
    assert (attempt.response, len(attempt.fallbacks)) == (response, fallbacks)
    assert "Candidate 1: so y\nCandidate 2: so x\nDo not" in selector.requests[0]


def test_the_audit_against_counts_made_by_hand():
    rows = {"reward": [1, 1, 0.5, 0, 1, 0], "outcome": ["right"] * 4 + ["wrong", "malformed"]}
    found = audit(pl.DataFrame(rows | {"id": list("aabbab")}, strict=False))
    assert [found[k] for k in ("base_rate", "precision", "recall")] == pytest.approx(
        [4 / 6, 2 / 3, 0.5]
    )
    assert found["auroc_low"] < found["auroc"] == (1.5 + 1.5 + 1 + 0.5) / 8 < found["auroc_high"]
    assert found["auroc_within"] == (0.5 + 0.5 + 1 + 0.5) / 4
    alike = audit(pl.DataFrame({"id": ["a", "b"], "reward": [0.0, 0.0], "outcome": ["right"] * 2}))
    assert (alike["auroc"], alike["precision"]) == (None, None)
