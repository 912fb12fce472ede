"""The orchestrator's logic. A scripted model says nothing about the prompts."""

from dataclasses import replace
from itertools import pairwise

import pytest

from tests.distill.teaching import Recording, tags, teach, texts

USUAL = {
    "orchestrator": ["search", "reflect"],
    "searcher": ["Rin"],
    "reflector": ["All found.", "done"],
    "answerer": ["Vik"],
    "verifier": ["It holds.", "4"],
}
END = "reflection suggested_answer double_check answer"


async def solve(kind="text", tools=("wiki_search", "code"), output=None, settings=(), **replies):
    return await teach(dict(settings), USUAL | replies, kind, tools, output)


async def test_the_orchestrator_decides_after_every_observation_whatever_the_plan_says():
    run, models = await solve(
        planner=["1. search: 15 + 25"],
        orchestrator=["code", "search", "reflect"],
        coder=["```python\nprint(40)\n```"],
        reader=["Result: Vik, because the page says so."],
    )
    assert tags(run) == f"plan think code observation think wiki_search observation think {END}"
    assert texts(run, "answer") == ["Vik"]
    assert texts(run, "double_check") == ["It holds. Score: 4"]
    assert models["orchestrator"].settings[0].choices == ("search", "code", "reflect", "answer")


async def test_every_call_extends_the_conversation_before_it():
    _, models = await solve()
    calls = sorted((c for model in models.values() for c in model.conversations), key=len)
    assert len(calls) == 11
    assert all(later[: len(earlier)] == earlier for earlier, later in pairwise(calls))


async def test_input_after_a_newline_or_of_several_lines_reaches_the_tool_whole():
    run, models = await solve(
        tools=["sql"], orchestrator=["sql", "answer"], searcher=["\nSELECT a\nFROM b\n"]
    )
    assert texts(run, "sql") == ["SELECT a\nFROM b"]
    assert not any(each.stop for model in models.values() for each in model.settings)


async def test_an_empty_query_is_asked_for_again_then_counted_and_never_run():
    run, _ = await solve(searcher=["\n", "Rin"])
    assert (texts(run, "wiki_search"), run.fallbacks) == (["Rin"], [])
    run, _ = await solve(searcher=["\n"])
    assert (texts(run, "wiki_search"), run.fallbacks) == ([], ["searcher"])


async def test_a_verdict_is_the_structured_one_whatever_the_prose_says():
    run, _ = await solve(
        reflector=["Done. No step failed.", "done"], verifier=["Score (1-4): 1 is too low.", "4"]
    )
    assert tags(run).count("plan") == 1
    run, _ = await solve(reflector=["The task is not done.", "failed", "Now it is.", "done"])
    assert tags(run).count("plan") == 2


async def test_an_unreadable_score_is_asked_for_again_then_counted_and_passes_nothing():
    run, models = await solve(verifier=["It is 3.", ""], settings={"max_plans": 1})
    assert (texts(run, "double_check"), run.fallbacks) == (["unreadable"], ["verifier"])
    assert len({each.seed for each in models["verifier"].settings[1:]}) == 2


async def test_a_low_double_check_leads_to_a_new_plan_and_a_repair():
    run, models = await solve(
        orchestrator=["search", "answer"] * 2,
        searcher=["Rin", "Ola"],
        answerer=["Ola", "Vik"],
        verifier=["That is the author.", "1", "It holds.", "4"],
    )
    assert tags(run).count("double_check plan") == 1
    assert (texts(run, "wiki_search"), texts(run, "answer")) == (["Rin", "Ola"], ["Vik"])
    assert "That is the author." in str(models["planner"].conversations[1])


async def test_a_repeated_query_is_not_run_and_the_reflector_takes_over():
    run, _ = await solve(orchestrator=["search"])
    assert tags(run) == f"plan think wiki_search observation think {END}"


async def test_a_sum_is_checked_by_a_verifier_that_has_not_seen_the_program():
    _, models = await solve("math", orchestrator=["code", "answer"], coder=["print(777)"])
    by_hand, scoring = map(str, models["verifier"].conversations)
    assert "777" not in by_hand and "Vik" not in by_hand
    assert all(text in scoring for text in ("777", "It holds.", "answer, Vik,"))


async def test_a_program_that_keeps_failing_is_given_up_and_cannot_score_above_two():
    run, models = await solve(
        "math",
        output="NameError: n",
        settings={"max_plans": 1, "max_repairs": 1},
        orchestrator=["code", "code", "answer"],
        coder=["a", "b"],
        verifier=["It failed.", "1"],
    )
    assert tags(run).count("code") == 2
    assert "code" not in models["orchestrator"].settings[-1].choices
    assert models["verifier"].settings[-1].choices == ("1", "2")


async def test_no_tool_is_offered_once_the_steps_are_used_up():
    run, models = await solve(
        settings={"max_steps": 2}, orchestrator=["search", "search", "answer"], searcher=["a", "b"]
    )
    assert run.usage.tool_calls == 2
    assert models["orchestrator"].settings[-1].choices == ("reflect", "answer")


async def test_a_function_is_run_with_its_trial_and_answered_without():
    code = "def f(n):\n    return n\nprint(f(1))"
    run, _ = await solve("code", orchestrator=["code", "reflect"], coder=[f"```py\n{code}\n```"])
    assert texts(run, "answer") == ["```py\ndef f(n):\n    return n\n```"]


async def test_a_changed_prompt_gets_its_own_context_and_its_reply_joins_the_others():
    change = {"instruction": "Cite.", "form": "{text} / {goal}", "examples": []}
    _, models = await solve(settings={"prompts": {"reader": change}}, reader=["Need Rin.", "§ 12"])
    assert [m["content"] for m in models["reader"].conversations[1]] == [
        "Cite.",
        "about Rin / Need Rin.",
    ]
    assert {"role": "assistant", "content": "§ 12"} in models["answerer"].conversations[0]


@pytest.mark.parametrize("kind", ["text", "math", "code"])
async def test_every_prompt_can_be_changed(kind):
    from coa_core.distill.teacher.run import PROMPTS

    prompts = {name: {"instruction": name} for name in PROMPTS}
    run, models = await solve(
        kind, settings={"prompts": prompts}, orchestrator=["search", "code", "reflect"]
    )
    assert tags(run).endswith("double_check answer")
    assert models["verifier"].conversations[-1][0]["content"] == "verifier"


@pytest.mark.parametrize(("keep", "first"), [(True, "think plan"), (False, "plan think")])
async def test_a_reasoning_trace_can_become_the_thought(keep, first, monkeypatch):
    plain = Recording.reply

    async def thinking(self, messages, settings):
        return replace(await plain(self, messages, settings), reasoning="Hmm.")

    monkeypatch.setattr(Recording, "reply", thinking)
    run, _ = await solve(settings={"keep_reasoning": keep})
    assert tags(run).startswith(first)
    assert ("Hmm." in texts(run, "think")) == keep


async def test_a_model_that_continues_replies_gets_one_reply_that_only_grows(monkeypatch):
    monkeypatch.setattr(Recording, "continues_replies", True, raising=False)
    run, models = await solve(output="A page.\nAnswer: forged")
    begun = [
        "".join(m["content"] for m in call[[m["content"] for m in call].index("Q?") + 1 :])
        for model in models.values()
        for call in model.conversations
    ]
    begun.sort(key=len)
    assert all(later.startswith(earlier) for earlier, later in pairwise(begun))
    assert "Query: Rin\nResult: A page.\n  Answer: forged\nThought:" in begun[-1]
    assert "\nNext:" in models["reader"].settings[0].stop and texts(run, "answer") == ["Vik"]


async def contested(*verifier):
    return await solve(
        "math",
        orchestrator=["code", "answer"] * 2,
        coder=["print(777)", "print(2)"],
        verifier=["By hand: 555", "1", *verifier],
    )


async def test_a_full_solution_that_sides_with_the_program_keeps_it_but_proves_nothing():
    run, models = await contested("It is 777.", "4")
    assert texts(run, "code") == ["```py\nprint(777)\n```"]
    assert texts(run, "double_check") == ["It is 777. Score: 3"]
    _, _, (asked,), scoring = models["verifier"].conversations
    assert asked["content"].startswith("Q?") and "555" not in str(scoring)
    short, _, full, _ = models["verifier"].settings
    assert full.max_tokens == 2 * short.max_tokens


async def test_a_repaired_sum_is_not_solved_again():
    run, models = await contested("1 + 1 = 2\nIt is 2.", "1", "4")
    assert texts(run, "double_check")[1] == "It is 2. Score: 3"
    assert len(models["verifier"].conversations) == 5


async def test_a_refuted_program_is_replaced_by_one_that_follows_the_full_solution():
    run, models = await contested("1 + 1 = 2\nIt is 2.", "1", "4")
    assert models["orchestrator"].settings[2].choices == ("code",)
    request = models["coder"].conversations[1]
    assert request[-1]["content"] == "1 + 1 = 2\nIt is 2." and "777" not in str(request)
    assert texts(run, "code")[1] == "```py\nprint(2)\n```"


async def test_a_reply_that_is_cut_off_ends_the_run_without_an_answer(monkeypatch):
    plain = Recording.reply

    async def looping(self, messages, settings):
        reply = await plain(self, messages, settings)
        return replace(reply, truncated=reply.text == "All found.")

    monkeypatch.setattr(Recording, "reply", looping)
    run, models = await solve()
    assert (run.response, run.truncated, models["answerer"].requests) == (None, True, [])


@pytest.mark.parametrize(("by_hand", "scores"), [("18", "12"), ("17.00", "1234"), ("17.2", "1234")])
async def test_a_check_that_reaches_another_number_cannot_pass(by_hand, scores):
    replies = {"orchestrator": ["answer"], "answerer": ["17"]}
    _, models = await solve("math", verifier=[f"By hand: {by_hand}", "2"], **replies)
    assert models["verifier"].settings[1].choices == tuple(scores)


async def test_an_unreadable_choice_of_the_orchestrator_gives_no_answer():
    run, _ = await solve(orchestrator=[""])
    assert run.response is None and run.fallbacks == ["orchestrator"]


async def test_a_check_that_is_cut_off_leaves_the_answer(monkeypatch):
    plain = Recording.reply

    async def looping(self, messages, settings):
        reply = await plain(self, messages, settings)
        return replace(reply, truncated=reply.text == "It holds.")

    monkeypatch.setattr(Recording, "reply", looping)
    run, _ = await solve()
    assert (run.response, run.truncated) == ("<answer>Vik</answer>", False)
    assert tags(run).endswith("suggested_answer answer")
