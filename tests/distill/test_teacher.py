from typing import get_args

import pytest

from coa_core.distill.teacher.plans import read_plan
from coa_core.distill.teacher.run import TeacherRun
from coa_core.distill.teacher.settings import Role, TeacherSettings
from coa_core.rollouts.prompting import Continuing, Prompt
from coa_core.rollouts.toolbox import Toolbox
from coa_core.types import Problem, Sampling
from tests.tiny import FakeTool, ScriptedChat, ScriptedPolicy


async def solve(kind="text", tools=("wiki_search", "code"), output=None, settings=(), **replies):
    replies = {"reflector": ["Done"], "verifier": ["4"], "searcher": [str]} | replies
    models = {role: ScriptedChat(*replies.get(role, ["?"])) for role in get_args(Role)}
    toolbox = Toolbox(FakeTool(tag, output or (lambda text: f"about {text}")) for tag in tools)
    run = TeacherRun(
        Problem("1", "Q?", kind, "any"), models, toolbox, TeacherSettings(**dict(settings)), 0
    )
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
    assert run.blocks[6].text == "Where was Ola born? Vik"  # the student learns the goal too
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


@pytest.mark.parametrize(("kind", "tool"), [("text", "wiki_search"), ("math", "code")])
async def test_an_unreadable_plan_gives_way_to_one_step_on_the_whole_task(kind, tool):
    run, _ = await solve(kind, planner=["I would rather not."])
    assert tags(run).startswith(f"plan {tool} observation")


async def test_the_new_plan_is_told_what_went_wrong():
    _, models = await solve(
        planner=["1. search: a"], reader=["Result: Ola"], reflector=["Done? No. Failed", "Done"]
    )
    first, second = models["planner"].requests
    assert "Ola" not in first and "Result: Ola" in second and "No. Failed" in second


@pytest.mark.parametrize(("repairs", "answer"), [(2, "7"), (1, "NameError: b")])
async def test_code_is_repaired_after_an_error_a_bounded_number_of_times(repairs, answer):
    run, models = await solve(
        "math",
        output=lambda code: "7" if "c" in code else f"NameError: {code[6]}",
        settings={"max_repairs": repairs},
        planner=["1. code: Go."],
        coder=["a", "b", "c"],
    )
    assert (tags(run).count("code"), run.answer) == (repairs + 1, answer)
    assert "Code:\na\nOutput: NameError: a" in models["coder"].requests[1]


async def test_a_name_that_a_small_reader_invents_ends_the_plan_and_is_pointed_out():
    run, models = await solve(
        settings={"style": "completion", "max_plans": 1},
        planner=["Where is X? X is the home of Y. Y is Yara."],
        reader=["Perth"],
    )
    assert tags(run).count("wiki_search") == 1
    assert "Perth (not in the text)" in models["reflector"].requests[0]


async def test_encyclopaedia_web_code_and_a_users_tool_serve_one_run():
    run, models = await solve(
        tools=("wiki_search", "web_search", "code", "clock"),
        planner=["1. search: a\n2. web: b\n3. clock: c\n4. code: d\n5. oracle: e"],
    )
    used = [block.tag for block in run.blocks if block.tag not in ("observation", "think")]
    assert used[:6] == ["plan", "wiki_search", "web_search", "clock", "code", "reflection"]
    assert "clock (a tool)" in models["planner"].requests[0]


async def test_a_program_keeps_its_last_print_and_is_run_on_its_sample_input():
    code = "def f(n):\n    return n\nprint(f(input()))"
    run, _ = await solve(
        "code", planner=["1. code: Go."], coder=[f"```py\n{code}\n```\n```sh\n5\n```"]
    )
    assert run.blocks[1].text.endswith("```sh\n5\n```")
    assert run.answer == f"```py\n{code}\n```"


def test_params_replace_a_prompts_form_and_examples_and_braces_in_values_stay_text():
    change = {"form": "{{{goal}}}", "examples": [{"goal": "a", "reply": "b"}]}
    template = TeacherSettings(prompts={"searcher": change}).templates["searcher"]
    assert [m["content"] for m in template.messages(goal="{x}")[1:]] == ["{a}", "b", "{{x}}"]


@pytest.mark.parametrize(
    ("plan", "goals"),
    [
        ("Sure:\n1) **Search**: a\n2. think: #1 or b?", ["a", "#1 or b?"]),
        ("Who wrote X? X is St. Rin.", ["Who wrote St. Rin?"]),
        ("Where is X? X is the home of Y. Y is Yara.", ["the home of Yara", "Where is #1?"]),
        ("Who wrote Rin?", ["Who wrote Rin?"]),
        ("Who wrote X? X is the mayor of Y.", []),
    ],
)
def test_both_notations_of_a_plan(plan, goals):
    assert [step.goal for step in read_plan(plan)] == goals


async def test_a_continuing_model_sees_one_document_and_stops_at_a_blank_line():
    policy, prompt = ScriptedPolicy(" 4\n\n"), Prompt("Add.", (("Q: 1+1\nA:", "2"),), "Q: {}\nA:")
    reply = await Continuing(policy).reply(prompt.messages("2+2"), Sampling(9))
    assert policy.tokens.decode(policy.contexts[0]) == "Add.\n\nQ: 1+1\nA: 2\n\nQ: 2+2\nA:"
    assert reply.text == " 4"


async def test_a_chat_reflector_has_room_for_a_verdict_after_its_reasons():
    _, models = await solve(settings={"max_tokens": 80}, planner=["1. search: a"])
    assert [(each.max_tokens, each.stop) for each in models["reflector"].settings] == [(80, ())]
