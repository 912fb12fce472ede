"""A gold answer is right in any ordinary wrapping, and wrong once its sign or a digit changes."""

import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coa_core.commands.doctor import services
from coa_core.commands.needs import CheckWarning
from coa_core.data.files.sources import FileSource
from coa_core.data.files.tasks import read_tasks
from coa_core.graders.by_kind import misgraded
from coa_core.types import Grade, Task

SEEDED = settings(derandomize=True, max_examples=80, deadline=None, database=None)
WRAPPINGS = st.sampled_from(
    [
        "{}",
        "<think>Try 3.</think><answer> {} </answer>",
        "Is it 4?\n</think>\n\nThe answer is ${}$.",
        r"After 2 steps, \[ \boxed{{{}}} \] That took 5 minutes.",
        r"**Final Answer:** \({}\)",
        "所以答案是${}$。",
        "<search>q</search><information>7</information><answer>{}</answer>",
    ]
)
FORMS = st.sampled_from(
    [
        *("{a}", "{a:,}", "{a}.{b}", r"\frac{{{a}}}{{{b}}}", "{a}/{b}", r"{a}\sqrt{{{b}}}"),
        *(r"{a}\pi", "{a}x + {b}", r"{a}\%", r"{a}^\circ", r"{a} \text{{ cm}}"),
        r"{a} \times 10^{{-{b}}}",
    ]
)


@pytest.mark.slow
@SEEDED
@given(FORMS, WRAPPINGS, st.integers(1, 9999), st.integers(1, 29), st.booleans(), st.integers(0, 3))
def test_a_value_is_itself_and_no_other(graders, form, wrapping, a, b, negative, place):
    def written(a, negative):
        return "-" * negative + form.format(a=a, b=b)

    task = Task("t", "What is it?", (written(a, negative),), "math", "math")
    offers = [written(a, negative), written(a, not negative), written(a + 10**place, negative)]
    grades = [asyncio.run(graders(task, wrapping.format(offer))).correct for offer in offers]
    assert grades == [True, False, False]


@SEEDED
@given(
    st.from_regex(r"[A-Z][a-zéß]{2,8}( [A-Z][a-z]{2,8}| [1-9][0-9]{0,3}){0,2}", fullmatch=True),
    st.integers(0, 3),
)
def test_names_and_options_pass_the_doctors_check(graders, name, right):
    options = tuple(f"{name} {n}" for n in range(4))
    tasks = [
        Task("t", "Who?", (name,), "text", "lookup"),
        Task("c", "Which?", ("ABCD"[right],), "choice", "general", options=options),
    ]
    assert asyncio.run(misgraded(tasks, graders)) == []


@pytest.mark.parametrize("verdict", [True, False])
async def test_the_check_catches_a_grader_that_always_says_the_same(make_task, verdict):
    async def constant(task, response):
        return Grade(verdict)

    faults = await misgraded([make_task("math", "18")], constant)
    assert {right for _, _, right in faults} == {not verdict}


async def test_the_doctor_names_a_row_that_its_own_answer_fails(tmp_path):
    source = FileSource(path=tmp_path / "t.csv", use="train")
    source.path.write_text("question,answer\nWho?,Ada Venn\nWhen?,1887\n")
    assert "readable" in await services.data(source, has_judge=False)
    source.path.write_text("question,answer\nWho?,Ada Venn\nWhich tag?,<observation>\n")
    with pytest.raises(CheckWarning, match=r"1 of its first 2 tasks.*'<observation>'"):
        await services.data(source, has_judge=False)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["qa/2wiki_dev_100.json", "qa/nq_100.jsonl", "xmas/MATH-500.json", "xmas/MMLU.json"]
)
async def test_public_answers_pass_the_doctors_check(graders, test_data, name):
    tasks = read_tasks(FileSource(path=test_data / name, use="test"))
    assert {task.kind for task in tasks} & {"text", "math", "choice"}  # No other kind is checked.
    assert await misgraded(tasks, graders) == []
