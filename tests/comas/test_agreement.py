from dataclasses import replace

import polars as pl
import pytest

from coa_core.comas.agreement import AgreementReward
from coa_core.comas.audit import audit
from coa_core.comas.discussion import Round
from coa_core.graders.agreement import Agreement
from coa_core.graders.by_kind import Graders
from coa_core.rollouts.agent import Rollout
from coa_core.rollouts.episode import Episode
from coa_core.rollouts.evidence import is_refuted
from coa_core.rollouts.tags import Block
from coa_core.sandbox.runner import Sandbox
from coa_core.sandbox.settings import SandboxSettings
from coa_core.types import Problem

PROBLEM = Problem("1", "Who, Ann or Bo?", "text", "")


def said(agent, answer, seen=None):
    blocks = [Block("observation", answer if seen is None else seen)] if answer else []
    return Round(agent, Rollout(Episode([1], 1), [], answer, False, blocks), [])


async def paid(bases, *rounds):
    reward = AgreementReward(Agreement(None, None), bases, 0.5)
    (turns,) = await reward([(PROBLEM, list(rounds))], 0)
    return [turn.reward for turn in turns if turn.agent == 0]


async def test_copies_of_one_model_cannot_outvote_another_model():
    own = [said(0, answer) for answer in ("Per", "Per", "ola.", None)]
    copy = [said(1, "Per")] * 3
    assert await paid("aab", *own, *copy, said(2, "Ola")) == [0, 0, 1, 0]


@pytest.mark.parametrize(
    "others",
    [
        [],
        [said(1, None)],
        [said(1, "Ola", seen="Nothing was found.")],
        [replace(said(1, "Ola"), blind=False)],
        [said(1, "Ola"), said(1, "Per")],
        [said(1, answer) for answer in ("Ola", "Ola", "Per", "Kim", "Liv")],
    ],
    ids=["lost", "no answer", "refuted", "saw an answer", "tied", "weak"],
)
async def test_a_question_on_which_the_others_have_no_usable_outcome_is_left_out(others):
    assert await paid("ab", said(0, "Ola"), said(0, "Ola"), *others) == []


async def test_with_one_base_model_a_solution_is_checked_by_all_the_others():
    rounds = [said(0, answer) for answer in ("Ola", "Ola", "Ola", "Per")]
    assert await paid("a", *rounds) == [1, 1, 1, 0]


@pytest.mark.parametrize(
    ("kind", "answer", "seen", "refuted"),
    [
        ("text", "Ola Vik", "by OLA VIK.", False),
        ("text", "Ola", "Nikola", True),
        ("text", "Bo", "Ann was born in 1900.", False),
        ("math", "54", "54.0", False),
        ("math", "4", "54", True),
        ("code", "def f(): ...", "NameError: x", True),
    ],
)
def test_evidence_is_the_last_result(kind, answer, seen, refuted):
    problem = replace(PROBLEM, kind=kind)
    assert is_refuted(problem, answer, [Block("observation", seen)]) is refuted
    assert not is_refuted(problem, answer, [])


def test_a_name_from_a_question_that_offers_no_choice_is_no_evidence():
    asked = Problem("1", "Who is the mayor of East Torfield?", "text", "")
    seen = [Block("observation", "East Torfield elected Ann.")]
    assert is_refuted(asked, "East Torfield", seen) and not is_refuted(asked, "Ann", seen)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "question", "answers", "groups"),
    [
        ("math", "?", ["1/2", "0.5", "2x+1", "1 + 2x", "3"], [0, 0, 2, 2, 4]),
        (
            "code",
            "Write f(n).\nassert f(3) == 6",
            [
                "def f(n):\n  return 2 * n",
                "def f(x):\n  print(1)\n  return x + x * 1.0",
                "def f(n):\n  return n",
                "def f(n):\n  return m",
            ],
            [0, 0, 2, None],
        ),
        (
            "code",
            "Echo.\n```sh\n4\n```",
            ["print(input())", "print(int(input()), '')", "print(5)"],
            [0, 0, 2],
        ),
    ],
)
async def test_answers_agree_as_the_graders_see_them_and_programs_by_their_outputs(
    kind, question, answers, groups
):
    responses = [
        f"<answer>```py\n{a}\n```</answer>" if kind == "code" else f"<answer>{a}</answer>"
        for a in answers
    ]
    with Graders(sandbox := Sandbox(SandboxSettings())) as grader:
        keys = await Agreement(grader, sandbox)(Problem("1", question, kind, ""), responses)
    assert [key and keys.index(key) for key in keys] == groups


def test_a_reward_that_only_knows_the_hard_questions_is_no_better_than_chance():
    rows = [(f"easy{n}", "right" if k else "wrong", 0.9) for n in range(30) for k in range(8)]
    rows += [(f"hard{n}", "wrong" if k else "right", 0.1) for n in range(30) for k in range(8)]
    table = pl.DataFrame([*rows, ("x", "right", None)], ["id", "outcome", "reward"], orient="row")
    found = audit(table)
    assert (found["auroc"], found["auroc_within"], found["masked"]) == (0.875, 0.5, 1)
    assert found["verdict"] == "no better than chance"
    perfect = audit(table.with_columns(reward=(pl.col("outcome") == "right") * 1.0))
    assert (perfect["auroc_within"], perfect["verdict"]) == (1, "better than chance")


def test_an_audit_of_a_few_solutions_does_not_condemn_the_reward():
    outcomes, rewards = ["right", "wrong", "right", "wrong"], [1.0, 0.0, 1.0, 1.0]
    found = audit(pl.DataFrame({"id": list("aabb"), "outcome": outcomes, "reward": rewards}))
    assert (found["auroc"], found["verdict"]) == (0.75, "unproven")


def test_precision_is_measured_on_the_groups_that_are_trained_on():
    rows = [("easy", 0, "right", 1.0)] * 8 + [("hard", 0, "wrong", 1.0), ("hard", 0, "right", 0.0)]
    table = pl.DataFrame(rows, ["id", "agent", "outcome", "reward"], orient="row")
    assert [audit(table, True)[key] for key in ("n", "trained", "precision")] == [10, 2, 0]
    assert audit(table)["precision"] == 8 / 9
