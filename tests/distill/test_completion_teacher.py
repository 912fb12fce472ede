import pytest

from coa_core.distill.teacher.replies import read_plan
from coa_core.distill.teacher.run import TeacherSettings
from coa_core.rollouts.prompting import Prompt, TextCompletionChat
from coa_core.types import Sampling
from tests.distill.teaching import tags, teach, texts
from tests.tiny import ScriptedPolicy


async def solve(kind="text", tools=("wiki_search", "code"), output=None, settings=(), **replies):
    replies = {"reflector": ["Done"], "verifier": ["4"], "searcher": [str]} | replies
    return await teach({"style": "completion"} | dict(settings), replies, kind, tools, output)


def answer_of(run):
    return texts(run, "answer")[0]


async def test_the_plan_decides_who_acts_and_results_flow_on():
    run, models = await solve(
        planner=["1. search: Who wrote Rin?\n2. search: Where was #1 born?"],
        searcher=["Rin", "Ola"],
        reader=["Ola", "Vik"],
        output={"Rin": "by Ola", "Ola": "born in Vik"}.get,
    )
    hops = "wiki_search observation think " * 2
    assert tags(run) == f"plan {hops}reflection suggested_answer double_check answer"
    assert "born in Vik\nQuestion: Where was Ola born?" in models["reader"].requests[1]
    assert "Rin" not in models["reader"].requests[1]  # each call has a context of its own
    assert run.blocks[6].text == "Where was Ola born? Vik"  # the student learns the goal too
    assert (answer_of(run), run.usage.calls, run.usage.tokens) == ("Vik", 7, 7 * 12)


@pytest.mark.parametrize("doubt", [{"reflector": ["Failed", "Done"]}, {"verifier": ["2", "3"]}])
async def test_a_poor_verdict_leads_to_a_new_plan(doubt):
    run, _ = await solve(planner=["1. search: a", "1. search: b"], reader=["no", "yes"], **doubt)
    assert (tags(run).count("plan"), answer_of(run)) == (2, "yes")


async def test_a_function_is_run_with_its_trial_and_answered_without():
    code = "def f(n):\n    return n\nprint(f(1))"
    run, _ = await solve("code", planner=["1. code: Write it."], coder=[f"```python\n{code}\n```"])
    assert run.blocks[1].text == f"```py\n{code}\n```"
    assert answer_of(run) == "```py\ndef f(n):\n    return n\n```"


async def test_the_web_is_searched_and_a_found_page_opened():
    run, _ = await solve(
        tools=("web_search", "crawl_page"), planner=["1. search: a\n2. open: b"], reader=["about"]
    )
    assert tags(run).startswith("plan web_search observation think crawl_page observation think")


@pytest.mark.parametrize(("kind", "tool"), [("text", "wiki_search"), ("math", "code")])
async def test_an_unreadable_plan_gives_way_to_one_step_on_the_whole_task(kind, tool):
    run, _ = await solve(kind, planner=["I would rather not."])
    assert tags(run).startswith(f"plan {tool} observation")


@pytest.mark.parametrize(("repairs", "answer"), [(2, "7"), (1, "NameError: b")])
async def test_code_is_repaired_after_an_error_a_bounded_number_of_times(repairs, answer):
    run, models = await solve(
        "math",
        output=lambda code: "7" if "c" in code else f"NameError: {code[6]}",
        settings={"max_repairs": repairs, "max_plans": 1},
        planner=["1. code: Go."],
        coder=["a", "b", "c"],
    )
    assert (tags(run).count("code"), answer_of(run)) == (repairs + 1, answer)
    assert "Python: a\nError: NameError: a" in models["coder"].requests[1]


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
        reader=["about"],
    )
    used = [block.tag for block in run.blocks if block.tag not in ("observation", "think")]
    assert used[:6] == ["plan", "wiki_search", "web_search", "clock", "code", "reflection"]
    assert "Tool: a tool" in models["searcher"].requests[2]


async def test_a_program_keeps_its_last_print_and_is_run_on_its_sample_input():
    code = "def f(n):\n    return n\nprint(f(input()))"
    run, _ = await solve(
        "code", planner=["1. code: Go."], coder=[f"```py\n{code}\n```\n```sh\n5\n```"]
    )
    assert run.blocks[1].text.endswith("```sh\n5\n```")
    assert answer_of(run) == f"```py\n{code}\n```"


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
    reply = await TextCompletionChat(policy).reply(prompt.messages("2+2"), Sampling(9))
    assert policy.tokens.decode(policy.contexts[0]) == "Add.\n\nQ: 1+1\nA: 2\n\nQ: 2+2\nA:"
    assert reply.text == " 4"


async def test_a_step_labelled_with_two_words_goes_to_the_agent_that_it_names():
    run, _ = await solve(planner=["1. code: a\n2. Web search: b"])
    assert tags(run).startswith("plan code observation wiki_search")


async def test_an_answer_from_a_failed_program_cannot_score_above_two():
    _, models = await solve("math", output="NameError: n", planner=["1. code: Go."])
    assert models["verifier"].settings[0].choices == ("1", "2")
