import pytest

from coa_core.graders.text import normalise


@pytest.mark.parametrize(
    ("gold", "response"),
    [
        ("The Glass Orchard", "glass  orchard."),
        ("Röntgen", "Ro\u0308ntgen"),
        ("Röntgen", "Rontgen"),
        ("Straße", "STRASSE"),
        ("O'Hare", "“O’Hare”"),
        ("東京", "「東京」。"),
        ("May 4, 1901", "May\u00a04 1901"),
        ("1,200", "１２００"),
        ("1990–91", "1990-91"),
        ("U.S.", "US"),
        ("The The", "the the"),
        ("!!!", "!!!"),
        ("Velmora", "I looked it up. The answer is **Velmora**. It is a port."),
        ("St. Orrin", "Final answer: St. Orrin"),
        ("St. Orrin", "Answer: St. Orrin. It is a port."),
        ("Velmora", r"<answer>\boxed{\text{Velmora}}</answer>"),
    ],
)
async def test_right(graders, make_task, gold, response):
    grade = await graders(make_task("text", "another name", gold), response)
    assert (grade.correct, grade.f1) == (True, 1)


@pytest.mark.parametrize(
    ("gold", "response"),
    [
        ("Velmora", "Velmora or Tarn"),
        ("Velmora", "not Velmora"),
        ("Velmora", r"\boxed{Tarn} or \boxed{Velmora}"),
        ("Velmora", "The answer is Velmora. No, the answer is Tarn."),
        ("3.5", "35"),
        ("1/2", "12"),
        ("-40", "40"),
        ("C++", "C"),
        ("vitamin A", "vitamin"),
        ("A", "the"),
        ("!!!", "?"),
        ("かき", "かぎ"),
        ("कम", "काम"),
    ],
)
async def test_wrong(graders, make_task, gold, response):
    assert (await graders(make_task("text", gold), response)).correct is False


@pytest.mark.parametrize(
    ("golds", "response", "f1"),
    [
        (("Ada Quill", "Ada Mary Quill of Tarn"), "Quill", 2 / 3),
        (("yes",), "yes and no", 0),
        (("東京都",), "東京", 0.8),
        (("Ada",), "", 0),
    ],
)
async def test_f1_is_the_best_over_aliases(graders, make_task, golds, response, f1):
    grade = await graders(make_task("text", *golds), response)
    assert (grade.correct, grade.f1) == (False, pytest.approx(f1))


def test_normalise():
    assert normalise(" The  Théâtre, an Inn! ") == "theatre inn"
