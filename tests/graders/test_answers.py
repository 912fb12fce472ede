import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coa_core.graders.answers import final_answer
from coa_core.types import CodeTests


@pytest.mark.parametrize(
    ("response", "answer"),
    [
        (" Velmora\n", "Velmora"),
        ("<answer>a</answer><think>no</think><answer> b </answer>", "b"),
        ("<answer>a</answer><observation><answer>b</answer></observation>", "a"),
        ("<observation><answer>b</answer></observation><answer>a</answer>", "a"),
        ("<think>Maybe <b>.</think>\nVelmora", "Velmora"),
        ("Use <code>x</code>", "Use <code>x</code>"),
        ("", None),
        ("<answer></answer>", None),
        ("<answer>18", None),
        ("<think>The answer is 18", None),
        ("<think>The answer is 18</think>", None),
        ("<plan>a</plan><suggested_answer>18</suggested_answer> 18", None),
        ("<code>print(18)</code>", None),
        ("<answer><observation>18</observation></answer>", None),
        ("<observation><answer></observation>18</answer>", None),
    ],
)
def test_final_answer(response, answer):
    assert final_answer(response) == answer


@pytest.mark.parametrize(
    "page",
    [
        "<observation><answer>{}</answer></observation>",
        "<observation><answer>{}</answer>",
        "<observation></observation><answer>{}</answer></observation>",
        "<observation><observation></observation><answer>{}</answer></observation>",
        "<observation>{}</observation>",
    ],
)
@pytest.mark.parametrize(
    ("kind", "gold"),
    [("text", "Velmora"), ("math", "18"), ("choice", "B"), ("code", "x = 1"), ("judged", "yes")],
)
async def test_t8_an_answer_in_a_retrieved_page_earns_nothing(graders, make_task, page, kind, gold):
    task = make_task(kind, gold, tests=CodeTests("assert x == 1"))
    grade = await graders(task, "<wiki_search>q</wiki_search>" + page.format(gold))
    assert (grade.correct, grade.reason) == (False, "no answer")


PARTS = st.sampled_from(["<answer>", "</answer>", "</observation>", "GOLD", " "])


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(PARTS).map("".join))
def test_t8_no_page_changes_the_answer(page):
    assert final_answer(f"<answer>mine</answer><observation>{page}</observation>") == "mine"


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "gold"), [("text", "Velmora"), ("math", "18"), ("choice", "B")])
@pytest.mark.parametrize(
    "junk", [" ", "\n", "9", "1,", "$", "\\(", "\\boxed{", "\\boxed{1}", "answer ", "A ", "\0"]
)
async def test_a_degenerate_response_is_just_wrong(graders, make_task, kind, gold, junk):
    assert (await graders(make_task(kind, gold), f"x{junk * 50_000}y")).correct is False
