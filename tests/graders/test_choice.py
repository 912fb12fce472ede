import pytest

OPTIONS = ("A red moss", "Blue fern", "Vitamin D", "Both A and C")


@pytest.mark.parametrize(
    ("response", "letter"),
    [
        ("B", "B"),
        ("(b)", "B"),
        ("**B.**", "B"),
        ("Option B", "B"),
        ("B) Blue fern", "B"),
        ("B) the fern, I think", "B"),
        ("blue fern.", "B"),
        ("It must be the blue fern.", "B"),
        (r"So $\boxed{\text{(B)}}$", "B"),
        ("<answer>B</answer>", "B"),
        ("(A) is too small and (C) is a vitamin. The answer is (B).", "B"),
        ("The answer is B because A is a moss.", "B"),
        ("The answer is B, not A.", "B"),
        ("The correct option is:\n\n(B) Blue fern\n\n(A) is a moss.", "B"),
        ("The answer is A. No, wait. Final answer: B", "B"),
        ("A fern fits best, so I choose B.", "B"),
        ("B is correct. A is wrong.", "B"),
        ("B\n\nA moss has no roots.", "B"),
        ("B. Blue fern. Option A has no roots.", "B"),
        ("Mosses have no roots.\nB", "B"),
        ("The answer is a blue fern.", "B"),
        ("A red moss", "A"),
        ("The answer is A", "A"),
        ("The answer is: (C) Vitamin D", "C"),
        ("The answer is vitamin D.", "C"),
        ("I would take Vitamin D.", "C"),
        ("Both A and C", "D"),
        ("The answer is (D) Both A and C, as shown.", "D"),
    ],
)
async def test_exactly_one_letter_is_right(graders, make_task, response, letter):
    tasks = {gold: make_task("choice", gold, options=OPTIONS) for gold in "ABCD"}
    assert [x for x, task in tasks.items() if (await graders(task, response)).correct] == [letter]


@pytest.mark.parametrize(
    "response",
    [
        "A B C D",
        "ABCD",
        "A, B, C, D",
        "a, b, c, d",
        "(A) (B) (C) (D)",
        "A\nB\nC\nD",
        "A. B. C. D.",
        "The answer is A or B.",
        "The answer is A/B",
        "The answer is (A), (B), (C) or (D)",
        "The answer is A as well as B.",
        "Answer:\n(A) A red moss\n(B) Blue fern\n(C) Vitamin D\n(D) Both A and C",
        "A red moss, blue fern, vitamin D",
        r"\boxed{A}, \boxed{B}",
        r"\boxed{A, B}",
        "(A) Blue fern",
        "The answer is not B.",
        "Not blue fern.",
        "A plant of some kind.",
        "I cannot tell.",
        "E",
    ],
)
async def test_e6_several_options_or_none_are_wrong(graders, make_task, response):
    for gold in "ABCD":
        assert (
            await graders(make_task("choice", gold, options=OPTIONS), response)
        ).correct is False


@pytest.mark.parametrize(
    ("options", "response", "letter"),
    [
        (("5", "-5", "5%", "0.5"), "-5", "B"),
        (("5", "-5", "5%", "0.5"), "5%", "C"),
        (("x < 1", "x > 1"), "x > 1", "B"),
        (("CO", "Co"), "Co", "B"),
        (("O", "A", "B"), "A", "A"),
        (("type I", "type I and II"), "It is type I and II.", "B"),
        ((), "The answer is (F).", "F"),
    ],
)
async def test_options_that_look_alike(graders, make_task, options, response, letter):
    tasks = {gold: make_task("choice", gold, options=options) for gold in "ABCDF"}
    assert [x for x, task in tasks.items() if (await graders(task, response)).correct] == [letter]
