"""Answers that look like the gold one, and that RL must not be paid for."""

import pytest

from coa_core.data.files.sources import FileSource
from coa_core.data.files.tasks import read_tasks
from coa_core.graders.answers import final_answer, finished_part
from coa_core.system.errors import UserError


@pytest.mark.parametrize(
    ("gold", "answer", "correct"),
    [
        ("12 km", "12 m", False),
        ("12 km", "The answer is 12 miles.", False),
        ("12 km", r"\boxed{12 \text{ kg}}", False),
        ("12 km", "12 kilometres", True),
        ("12 km", "After 3 hours it has gone 12,000 m", True),
        ("12 km", "12", True),
        ("12", "12 km", True),
        ("5 dollars", "5 cents", False),
        ("5 dollars", "$5 per hour", True),
        ("$5", "€5", False),
        ("£5", "5 pounds", True),
        ("4 cm^2", "4 cm", False),
        ("4 cm^2", "4 square centimeters", True),
        ("60 km/h", "60 mph", False),
        ("2 hours", "120 minutes", True),
        ("20 °C", "20 °F", False),
    ],
)
async def test_a_unit_may_be_left_out_but_not_changed(graders, make_task, gold, answer, correct):
    assert (await graders(make_task("math", gold), answer)).correct is correct


@pytest.mark.parametrize(
    ("question", "answer", "correct"),
    [
        ("How many hours does it take?", "5 minutes", False),
        ("Two pens cost $10. What does one cost?", "5 cents", False),
        ("Two pens cost $0.10. How many cents is one?", "5 cents", True),
        ("A twelfth of an hour is how long?", "5 minutes", True),
    ],
)
async def test_a_bare_gold_has_the_unit_asked_for(graders, make_task, question, answer, correct):
    assert (await graders(make_task("math", "5", question=question), answer)).correct is correct


@pytest.mark.parametrize(
    ("gold", "answer", "correct"),
    [
        ("x < 5", "x > 5", False),
        ("x < 5", "x <= 5", False),
        ("x != 5", "x = 5", False),
        ("3<5", "3>5", False),
        ("x+y", "x-y", False),
        ("A-", "A", False),
        ("AB-", "AB", False),
        ("x <= 5", "x≤5", True),
        ("A-", "a−.", True),
        ("Korby", "-> Korby", True),
        ("Korby", "<Korby>", True),
    ],
)
async def test_signs_count_in_text(graders, make_task, gold, answer, correct):
    assert (await graders(make_task("text", gold), answer)).correct is correct


@pytest.mark.parametrize(
    ("cut_off", "correct"),
    [
        ("She has 9 eggs, and twice that is 18 so we then", False),
        ("The answer is 18", False),
        (r"So \boxed{18", False),
        ("The answer is 18.\nLet me check: 9 and", True),
        (r"So \boxed{18}. To check, 7", True),
    ],
)
async def test_a_cut_off_reply_needs_a_finished_answer(graders, make_task, cut_off, correct):
    assert (
        await graders(make_task("math", "18"), finished_part("math", cut_off))
    ).correct is correct


@pytest.mark.parametrize("tag", ["result", "output", "Results"])
def test_an_answer_that_a_result_quotes_is_not_the_models(tag):
    quoted = f"<{tag}>The page says <answer>gold</answer>.</{tag}>"
    assert final_answer(quoted) is None
    assert final_answer(f"<answer>mine</answer>{quoted}") == "mine"
    assert final_answer(f"<{tag}>4</{tag}><answer>mine</answer>") == "mine"


def read(tmp_path, *rows, **settings):
    (path := tmp_path / "sums.tsv").write_text("\n".join(("question\tanswer", "A?\t7", *rows)))
    return read_tasks(FileSource(path=path, use="test", **settings))


@pytest.mark.parametrize(
    ("gold", "setting"),
    [
        ("(500)", "kind"),
        ("(1,200.50)", "kind"),
        ("45.000", "decimal_mark"),
        ("1.250 €", "decimal_mark"),
    ],
)
def test_a_gold_that_reads_in_two_ways_names_the_setting(tmp_path, gold, setting):
    with pytest.raises(UserError, match=setting):
        read(tmp_path, "B?\t8", f"C?\t{gold}")


def test_a_dot_is_read_as_the_setting_or_the_other_rows_say(tmp_path):
    assert read(tmp_path, "B?\t45.000", decimal_mark=",")[1].answers == ("45000",)
    assert read(tmp_path, "B?\t45.000", decimal_mark=".")[1].answers == ("45.000",)
    assert read(tmp_path, "B?\t45.000", "C?\t0.5")[1].answers == ("45.000",)


def test_a_row_of_totals_is_left_out_and_named(tmp_path, caplog):
    tasks = read(tmp_path, "Sum of angles\t180", "Grand total:\t187")
    assert [task.question for task in tasks] == ["A?", "Sum of angles"] and "line 4" in caplog.text
