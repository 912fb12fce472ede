import pytest

from coa_core.data.options import shuffle_options
from coa_core.types import Task


def task(*options):
    lines = [f"({letter}) {text}" for letter, text in zip("ABCDE", options, strict=False)]
    question = "\n".join(("Is it (A) x?", *lines, "", "Answer:"))
    return Task("t", question, ("A",), "choice", "science", options=options)


def test_question_options_and_answer_move_together():
    original = task("1", "12", "x\ny", r"\1")
    shuffled = [shuffle_options(original, seed) for seed in range(40)]
    for one in shuffled:
        assert one.question == task(*one.options).question
        assert one.options["ABCD".index(one.answers[0])] == "1"
    assert {one.answers[0] for one in shuffled} == set("ABCD")
    assert shuffle_options(original, 3) == shuffled[3]


@pytest.mark.parametrize(
    ("options", "fixed"),
    [
        (("x", "y", "z", "All of the above"), [3]),
        (("x", "y", "None of these.", "z", "w"), [2]),
        (("x", "y", "z", "w", "Both A and B"), [0, 1, 4]),
        (("x", "y", "z", "w", "(a) and (c) are correct"), [0, 2, 4]),
        (("x", "y", "z", "w", "Both 1 and 2"), [0, 1, 4]),
        (("C,A,B", "A,B,C", "B,C,A"), []),
        (("Vitamin A", "A = ketone, B = acid", "All cells divide"), []),
    ],
)
def test_options_that_point_at_others_keep_their_meaning(options, fixed):
    orders = [shuffle_options(task(*options), seed).options for seed in range(30)]
    assert [i for i, text in enumerate(options) if all(o[i] == text for o in orders)] == fixed


def test_other_kinds_are_left_alone():
    text = Task("t", "q", ("a",), "text", "lookup")
    assert shuffle_options(text, 0) is text
