from typing import get_args

import pytest

from coa_core.programs.plans import read_plan
from coa_core.programs.prompting import Continuing, Prompt
from coa_core.programs.teacher import Role, TeacherRun, TeacherSettings
from coa_core.rollouts.toolbox import Toolbox
from coa_core.types import Problem, Sampling
from tests.tiny import FakeTool, ScriptedChat, ScriptedPolicy


async def solve(kind="text", tools=("wiki_search", "code"), **replies):
    replies = {"reflector": ["Done"], "verifier": ["4"], "searcher": [str]} | replies
    models = {role: ScriptedChat(*replies.get(role, ["?"])) for role in get_args(Role)}
    toolbox = Toolbox(FakeTool(tag, lambda text: f"about {text}") for tag in tools)
    run = TeacherRun(Problem("1", "Q?", kind, "any"), models, toolbox, TeacherSettings(), 0)
    await run.solve()
    return run, models


def tags(run):
    return " ".join(block.tag for block in run.blocks)


async def test_the_plan_decides_who_acts_and_results_flow_on():
    run, models = await solve(
        planner=["1. search: Who wrote Rin?\n2. search: Where was #1 born?"],
        searcher=["Rin", "Ola"],
        reader=["Ola", "Vik"],
    )
    hops = "wiki_search observation think " * 2
    assert tags(run) == f"plan {hops}reflection suggested_answer double_check answer"
    assert "about Ola\nQuestion: Where was Ola born?" in models["reader"].requests[1]
    assert "Rin" not in models["reader"].requests[1]  # each call has a context of its own
    assert (run.answer, run.session.usage.calls, run.session.usage.tokens) == ("Vik", 7, 7 * 12)


@pytest.mark.parametrize("doubt", [{"reflector": ["Failed", "Done"]}, {"verifier": ["2", "3"]}])
async def test_a_poor_verdict_leads_to_a_new_plan(doubt):
    run, _ = await solve(planner=["1. search: a", "1. search: b"], reader=["no", "yes"], **doubt)
    assert (tags(run).count("plan"), run.answer) == (2, "yes")


async def test_a_function_is_run_with_its_trial_and_answered_without():
    code = "def f(n):\n    return n\nprint(f(1))"
    run, _ = await solve("code", planner=["1. code: Write it."], coder=[f"```python\n{code}\n```"])
    assert run.blocks[1].text == f"```py\n{code}\n```"
    assert run.answer == "```py\ndef f(n):\n    return n\n```"


async def test_the_web_is_searched_and_a_found_page_opened():
    run, _ = await solve(
        tools=("web_search", "crawl_page"), planner=["1. search: a\n2. open: b"], reader=["x"]
    )
    assert tags(run).startswith("plan web_search observation think crawl_page observation think")


async def test_unreadable_plans_end_without_an_answer():
    run, _ = await solve(planner=["I would rather not."])
    assert (tags(run), run.answer) == ("plan plan", None)


@pytest.mark.parametrize(
    ("plan", "goals"),
    [
        ("Sure:\n1) **Search**: a\n2. think: #1 or b?", ["a", "#1 or b?"]),
        ("Who wrote X? X is St. Rin.", ["Who wrote St. Rin?"]),
        ("Where is X? X is the home of Y. Y is Yara.", ["the home of Yara", "Where is #1?"]),
        ("Who wrote Rin?", ["Who wrote Rin?"]),
    ],
)
def test_both_notations_of_a_plan(plan, goals):
    assert [step.goal for step in read_plan(plan)] == goals


async def test_a_continuing_model_sees_one_document_and_stops_at_a_blank_line():
    policy, prompt = ScriptedPolicy(" 4\n\n"), Prompt("Add.", (("Q: 1+1\nA:", "2"),), "Q: {}\nA:")
    reply = await Continuing(policy).reply(prompt.messages("2+2"), Sampling(9))
    assert policy.tokens.decode(policy.contexts[0]) == "Add.\n\nQ: 1+1\nA: 2\n\nQ: 2+2\nA:"
    assert reply.text == " 4"
