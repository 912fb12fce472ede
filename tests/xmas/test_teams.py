import pytest

from coa_core.graders.keys import answer_key
from coa_core.rollouts.agent import Agent
from coa_core.rollouts.episode import Session
from coa_core.rollouts.settings import AgentSettings
from coa_core.rollouts.toolbox import Toolbox
from coa_core.types import Problem, Reply
from coa_core.xmas.functions import FUNCTIONS, Calls, read_verdict
from coa_core.xmas.team import Team, TeamSolver
from coa_core.xmas.teams import TEAMS, agentverse, debate, dialogue, dylan, proto
from plugins.teams import second_opinion
from tests.tiny import FakeTool, ScriptedChat, ScriptedPolicy


def team_of(**replies):
    roles = {function: ScriptedChat(*replies.get(function, [""])) for function in FUNCTIONS}
    return Team(Calls(Problem("1", "Q", "text", ""), Session(0), 10, 0.5), roles), roles


def made(roles):
    return {function: len(chat.requests) for function, chat in roles.items() if chat.requests}


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("Correct, nothing is wrong.", True),
        ("It is not correct.", False),
        ("Incorrect. The correct one is 5.", False),
        ("That isn't correct.", False),
        ("It is **not** quite right.", False),
        ("No, the correct answer is 56.", False),
        ("The right answer is 5, so it is wrong.", False),
        ("That is the correct answer.", True),
        ("It is not wrong.", True),
        ("Is that correct or incorrect?", None),
    ],
)
def test_verdicts(text, verdict):
    assert read_verdict(text) is verdict


@pytest.mark.parametrize(
    ("kind", "same", "other"),
    [
        (
            "math",
            ["1,000", "So we get \\boxed{1000.0}.", "After 3 days there are 1000 left"],
            "100",
        ),
        ("math", ["\\frac{1}{2}", "The answer is $\\frac{1}{2}$."], "\\frac{3}{2}"),
        ("choice", ["B", "<answer>(B)</answer>", "The answer is B."], "C"),
        ("text", ["The Hague", "Answer: hague."], "Paris"),
        ("code", ["```py\nx = 1\n```", "Here:\n```python\nx=1\n```"], "x = 2"),
    ],
)
def test_answers_that_say_the_same_vote_together(kind, same, other):
    assert len({answer_key(kind, text) for text in same}) == 1
    assert answer_key(kind, other) != answer_key(kind, same[0])


async def test_proto_solves_each_approach_refines_one_and_merges_all():
    team, roles = team_of(
        planning=["1. guess\n2. count"],
        qa=["x", "y", "z"],
        evaluation=["incorrect", "incorrect", "correct"],
        revise=["x2", "x3"],
        aggregation=["final"],
    )
    assert await proto(team, approaches=3, cycles=5) == "final"
    assert roles["qa"].requests == ["Q\n\nApproach: guess", "Q\n\nApproach: count", "Q"]
    assert "1: x3\nCandidate 2: y\nCandidate 3: z" in roles["aggregation"].requests[0]
    assert team.fallbacks.total() == 0


async def test_debaters_read_each_other_and_their_second_answers_are_merged():
    team, roles = team_of(qa=list("uvwxyz"), aggregation=["final"])
    assert await debate(team) == "final"
    assert "1: v\nCandidate 2: w\nCandidate 3: u" in roles["qa"].requests[4]
    assert "1: x\nCandidate 2: y\nCandidate 3: z" in roles["aggregation"].requests[0]


async def test_agentverse_restarts_on_the_evaluators_advice():
    verdicts = ["correct", "Incorrect: use metres", "correct", "correct"]
    team, roles = team_of(planning=["1. Pilot\n2. Auditor"], qa=["x", "y"], evaluation=verdicts)
    assert await agentverse(team) == "y"
    assert "Your role: Auditor" in roles["evaluation"].requests[0]
    assert "use metres" in roles["planning"].requests[1] and "use metres" in roles["qa"].requests[1]


async def test_dylan_stops_early_on_agreement_and_else_ranks_two_for_the_last_round():
    team, roles = team_of(qa=["x", "y", "x", "x"])
    assert (await dylan(team), made(roles)) == ("x", {"qa": 4})
    team, roles = team_of(qa=[*"bcdefghi", "z"], aggregation=["4, 2"])
    assert (await dylan(team), made(roles)) == ("z", {"qa": 10, "aggregation": 1})
    assert "1: i\nCandidate 2: g\nThe first" in roles["qa"].requests[8]


async def test_a_poll_of_queries_that_find_no_rows_still_gives_an_answer():
    async def no_rows(problem, answers):
        return [None] * len(answers)

    team = Team(Calls(Problem("1", "Q", "sql", ""), Session(0), 10, 0.5), {}, {}, no_rows)
    late = "SELECT id FROM orders WHERE late"
    assert await team.poll(["", "SELECT 1 WHERE 0", late, late]) == (late, 0)


async def test_a_dialogue_has_three_turns_at_the_most():
    team, _ = team_of(qa=["1"], evaluation=["wrong"], revise=["2", "3", "4"])
    assert await dialogue(team) == "3"


@pytest.mark.parametrize("name", TEAMS)
async def test_a_team_makes_no_more_calls_than_it_declares(name):
    numbers = iter(range(99))
    fresh = [lambda _: f"n{next(numbers)}"]
    team, roles = team_of(qa=fresh, revise=fresh, aggregation=fresh, evaluation=["wrong"])
    await TEAMS[name].program(team)
    assert made(roles) == TEAMS[name].calls


@pytest.mark.parametrize("name", ["proto", "debate", "agentverse", "consistency", "dialogue"])
@pytest.mark.parametrize("verdict", ["wrong", "hmm"])
async def test_malformed_roles_are_counted_and_never_lose_the_answer(name, verdict):
    team, _ = team_of(qa=["<answer>x</answer>"], evaluation=[verdict], aggregation=["<answer>"])
    assert await TEAMS[name].program(team) == "<answer>x</answer>"
    assert team.fallbacks.total() > 0 and team.fallbacks["qa"] == 0


async def test_the_example_team_merges_only_answers_that_differ():
    for answers, expected in ((["x", "X."], "x"), (["x", "y"], "merged")):
        assert await second_opinion(team_of(qa=answers, aggregation=["merged"])[0]) == expected


async def test_an_agent_uses_its_tools_only_for_the_calls_that_want_an_answer():
    tool = FakeTool("code", "1")
    policy = ScriptedPolicy("<code>1</code>", "<answer>1</answer>", "<code>2</code>")
    agent = Agent(policy, Toolbox([tool]), AgentSettings(), distilled=True)
    calls = Calls(Problem("1", "q", "text", ""), Session(0), 50, 0.0)
    assert (await calls.answer(agent)).tool_calls == 1
    verdict = await calls.evaluate(agent, "<answer>1</answer>")
    assert (verdict.text, verdict.tool_calls) == ("<code>2</code>", 0)


@pytest.mark.parametrize(("distilled", "text"), [(False, "It is 7."), (True, "")])
async def test_an_untrained_member_may_answer_without_tags(distilled, text):
    policy = ScriptedPolicy("<code>1</code>", "It is 7.")
    agent = Agent(policy, Toolbox([FakeTool("code", "7")]), AgentSettings(), distilled)
    assert (
        await Calls(Problem("1", "q", "text", ""), Session(0), 50, 0.0).answer(agent)
    ).text == text


@pytest.mark.parametrize(
    ("said", "key"),
    [("<answer>13", "13"), ("<answer>13</answer", "13"), ("<answer>13</answer> Bye.", "13")],
)
async def test_a_member_that_ends_its_turn_inside_its_answer_has_answered(said, key):
    reply = await Calls(Problem("1", "q", "text", ""), Session(0), 50, 0.0).answer(
        ScriptedChat(said)
    )
    assert answer_key("math", reply.text) == key


@pytest.mark.parametrize(("kind", "shown"), [("text", True), ("math", False), ("code", False)])
async def test_only_where_exact_match_grades_is_a_member_shown_bare_answers(kind, shown):
    class CutOff:
        async def reply(self, messages, settings):
            assert any("<answer>Rome</answer>" in each["content"] for each in messages) == shown
            return Reply("<answer>1", 9, 9, truncated=True)

    attempt = await TeamSolver(9, 0.0, 0).alone(CutOff(), Problem("id", "q", kind, "d"))
    assert (attempt.response, attempt.truncated) == ("<answer>1", True)


@pytest.mark.parametrize(("kind", "key"), [("math", "13"), ("choice", "B")])
async def test_a_reviser_is_asked_last_for_its_working_and_a_boxed_answer(kind, key):
    chat = ScriptedChat(f"The draft's A and 12 are wrong. So we get \\boxed{{{key}}}.")
    reply = await Calls(Problem("1", "q", kind, ""), Session(0), 50, 0.0).revise(chat, "draft")
    last = chat.requests[0].splitlines()[-1]
    assert "step by step" in last and last.endswith("\\boxed{}.")
    assert answer_key(kind, reply.text) == answer_key(kind, key)


@pytest.mark.parametrize(
    ("said", "picked"),
    [
        ("Candidate 2 is the best answer. It handles the empty list.", "second"),
        ("**Candidate 1 is correct.** The other fails.", "first"),
        ("The best answer is Candidate 2. That makes $294 a week.", "second"),
        ("The best answer is Candidate 1 or 2.", None),
        ("Candidate 1 is correct. <answer>mended</answer>", None),
        ("Candidate 1 is correct in part, and the answer is 7.", None),
        ("Candidate 3 is the best.", None),
    ],
)
async def test_a_merger_may_name_a_candidate_in_place_of_its_answer(said, picked):
    reply = await Calls(Problem("1", "q", "text", ""), Session(0), 50, 0.0).aggregate(
        ScriptedChat(said), ["first", "second"]
    )
    assert reply.text == (picked or said)
