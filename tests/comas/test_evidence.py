import polars as pl
import pytest

from coa_core.comas.audit import audit
from coa_core.comas.discussion import Discussion, Review, Round, Verification
from coa_core.comas.evidence import EvidenceRewards, is_supported
from coa_core.comas.settings import DiscussionSettings
from coa_core.graders.agreement import Agreement
from coa_core.graders.by_kind import Graders
from coa_core.rollouts.agent import Agent, Rollout
from coa_core.rollouts.episode import Episode
from coa_core.rollouts.settings import AgentSettings
from coa_core.rollouts.tags import Block
from coa_core.rollouts.toolbox import Toolbox
from coa_core.sandbox.runner import Sandbox
from coa_core.sandbox.settings import SandboxSettings
from coa_core.types import Problem
from tests.tiny import FakeTool, ScriptedPolicy

PROBLEM = Problem("1", "Who, Ann or Bo?", "text", "")
REWARDS = EvidenceRewards(Agreement(None, None), 0.5)


def solved(answer, seen=None):
    blocks = [Block("observation", answer if seen is None else seen)] if answer else []
    return Rollout(Episode([1], 1), [], answer, False, blocks)


def round_of(solution, *checks, agent=0, blind=True):
    return Round(
        agent, solution, [Review(None, None, Verification(1, solved(c))) for c in checks], blind
    )


async def paid(rewarder, *rounds):
    (turns,) = await rewarder([(PROBLEM, list(rounds))], 0)
    return [(turn.role[0], pytest.approx(turn.reward)) for turn in turns]


async def test_a_critic_has_tools_and_never_sees_the_answer_that_it_checks():
    def script(context, settings):
        return "<answer>SECRET</answer>" if "<observation>" in context else "<code>1</code>"

    agent = Agent(ScriptedPolicy(script), Toolbox([FakeTool("code", "2")]), AgentSettings(), True)
    rounds = await Discussion([agent], DiscussionSettings(rounds=2), 1.0, ["critic"]).run("Q", 0)
    episode = rounds[1].reviews[0].check.rollout.episode
    assert "SECRET" not in agent.policy.tokens.decode(episode.tokens[: episode.prompt_length])
    assert (episode.usage.tool_calls, [each.blind for each in rounds]) == (1, [True, False])


async def test_solvers_get_their_share_of_the_checks_and_critics_are_paid_for_the_outcome():
    rounds = round_of(solved("Ola"), "ola.", "Ola"), round_of(solved("Per"), "Ola", "Kim")
    assert await paid(REWARDS.checked, *rounds) == [
        *[("s", 3 / 5), ("s", 0)],
        *[("e", 1), ("e", 1), ("e", 1), ("e", 0)],
    ]


async def test_no_answer_gets_nothing_and_one_without_evidence_less():
    guessed = round_of(solved("Ola", seen="Nothing."), "Ola")
    assert (await paid(REWARDS.checked, guessed, round_of(solved(None), None)))[:2] == [
        ("s", 0.25),
        ("s", 0),
    ]


async def test_a_solution_that_saw_other_answers_has_no_vote():
    copied = [round_of(solved("Per"), blind=False) for _ in range(3)]
    assert (await paid(REWARDS.checked, round_of(solved("Ola"), "Ola"), *copied))[:2] == [
        ("s", 1),
        ("s", 0),
    ]


async def test_the_vote_is_the_other_agents_and_a_weak_majority_is_masked():
    own = [round_of(solved(answer)) for answer in ("Per", "Ola", "Kim")]
    others = [round_of(solved(answer), agent=1) for answer in ("Ola", "Ola", "Per")]
    assert await paid(REWARDS.voted, *own, *others) == [("s", 0), ("s", 1), ("s", 0)]


@pytest.mark.parametrize(
    ("kind", "answer", "seen", "supported"),
    [
        ("text", "Ola Vik", "by OLA VIK.", True),
        ("text", "Ola", "Nikola", False),
        ("text", "Bo", "Ann was born in 1900.", True),
        ("math", "54", "54.0", True),
        ("math", "4", "54", False),
        ("code", "def f(): ...", "NameError: x", False),
    ],
)
def test_evidence_is_the_last_result(kind, answer, seen, supported):
    assert is_supported(Problem("1", PROBLEM.question, kind, ""), solved(answer, seen)) is supported


def test_a_name_from_a_question_that_offers_no_choice_is_no_evidence():
    asked = Problem("1", "Who is the mayor of East Torfield?", "text", "")
    assert not is_supported(asked, solved("East Torfield", "East Torfield elected Ann."))
    assert is_supported(asked, solved("Ann", "East Torfield elected Ann."))


async def test_a_critic_that_reaches_the_outcome_without_evidence_gets_less():
    guess = Review(None, None, Verification(1, solved("Ola", seen="Nothing.")))
    assert (await paid(REWARDS.checked, Round(0, solved("Ola"), [guess])))[1] == ("e", 0.25)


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
