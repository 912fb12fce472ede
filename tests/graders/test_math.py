import asyncio

import psutil
import pytest

from coa_core.graders.by_kind import Graders
from coa_core.graders.math import MathWorkers
from coa_core.types import Grade

PLAIN = [
    ("18", "18", True),
    ("18", "18.00", True),
    ("18.0", "+18", True),
    ("18", "She sells 9 at $2 each, so she makes $18 a day.", True),
    ("18", "The answer is 18 eggs, from 3 hens. That took 2 steps.", True),
    ("18", "9 * 2 = 18\n#### 18", True),
    ("18", "**Final answer:** \\$18", True),
    ("18", r"First \boxed{17}. That was a slip, and it is \boxed{18}.", True),
    ("18", r"\boxed{18 \text{ eggs}}", True),
    ("18", r"\boxed{18 eggs}", True),
    ("18", r"\boxed{x = 18}", True),
    ("18", "18 km/h", True),
    ("18", "The answer is **18**!", True),
    ("18", "Answer: She has 9 eggs and sells them at $2 each. So she makes $18.", True),
    ("70000", "The answer is 70 000 dollars.", True),
    (r"12^{\mathrm{th}}\text{ grade}", "12", True),
    ("18", "17.999999999999996", True),
    ("-7", "It falls to −7.", True),
    ("1234567", "1,234,567", True),
    ("10,\\!080", r"\boxed{10{,}080}", True),
    ("90^\\circ", "90 degrees", True),
    ("0.25", "25%", True),
    ("25\\%", "25", True),
    ("3244047.0999999996", "3244047.1", True),
    ("18", "-18", False),
    ("18", "180", False),
    ("18", "18.0000001", False),
    ("18", "18%", False),
    ("18", "The answer is 17, since 18 is too many.", False),
    ("18", "I do not know.", False),
    ("18", r"So \boxed{18", False),
    ("0", "None of these", False),
    ("123456789012345678901", "123456789012345678902", False),
    ("1000000000.5", "1000000000.6", False),
    ("0.000000001", "0.000000002", False),
]
ALGEBRA = [
    (r"\frac{1}{2}", "0.5"),
    (r"\frac{1}{3}", "0.333333"),
    (r"\frac{14}{3}", "The answer is 14/3."),
    (r"\frac{14}{3}", "So we get \\[\n\\dfrac{28}{6}\n\\]"),
    ("2.5", "2 1/2"),
    ("2.5", r"\boxed{2\frac12}"),
    ("1024", "2**10"),
    ("18", "The answer is 9 * 2 = 18."),
    ("5000000", "About 5 million people."),
    ("0.0012", "1.2 × 10^-3"),
    (r"3\sqrt{13}", "sqrt(117)"),
    (r"3\sqrt{13}", "The answer is 3√13."),
    (r"\sqrt{2}", "1.4142136"),
    (r"\sqrt{2} + 1", r"\sqrt{3 + 2\sqrt{2}}"),
    (r"\frac{\pi}{2}", "pi/2"),
    ("2^{-99}", r"\frac{1}{2^{99}}"),
    ("p - q", "The answer is $-q + p$."),
    ("x^2 + 2x + 1", "(x+1)^2"),
    ("6 - 5i", "-5i + 6"),
    ("2i", "(1+i)^2"),
    ("512", "2^3^2"),
    ("x = 5", "5"),
    (r"\frac{1}{2}", "50%"),
    ("x^2 + 1", "So the polynomial is x^2 + 1."),
    ("y = 2x + 3", "4x - 2y + 6 = 0"),
    ("y = 2x + 3", "y = 3 + 2x"),
    (r"\left( 3, \frac{\pi}{2} \right)", r"The answer is (3, \pi/2)."),
    ("(3, -1)", "The point is (3, -1)."),
    ("1, -2", r"\boxed{-2} and \boxed{1}"),
    ("1, -2", "The answer is x = -2 or x = 1."),
    (r"\pm 7", "7, -7"),
    (r"1 \pm \sqrt{19}", r"1 - \sqrt{19}, 1 + \sqrt{19}"),
    (r"(2, \infty)", "x > 2"),
    (r"x \in [-2, 7]", "[-2,7]"),
    (r"\begin{pmatrix} 1/2 \\ -7 \end{pmatrix}", r"\begin{bmatrix}0.5\\-7\end{bmatrix}"),
    ("4210_{5}", "4210_5"),
    ("4210_{5}", "4210"),
    (r"\text{Evelyn}", "evelyn"),
    (r"\text{Evelyn}", "The answer is Evelyn."),
    (r"\text{(C)}", "C"),
    (r"5\text{ cm}^2", "5"),
]
LENIENT = [
    ("2^{-98}", "2^{-99}"),
    ("2^-98", "2^-99"),
    (r"\frac{1}{2^{98}}", r"\frac{1}{2^{99}}"),
    (r"2^{-98}\pi", r"2^{-99}\pi"),
    ("2^{-98}x", "2^{-99}x"),
    ("(1, 2^{-98})", "(1, 2^{-99})"),
    (r"\begin{pmatrix} 2^{-98} \end{pmatrix}", r"\begin{pmatrix} 2^{-99} \end{pmatrix}"),
    (r"1.5 \times 10^{-9}", r"2.5 \times 10^{-9}"),
    ("0", "10^{-30}"),
    (r"\pi", "3.14"),
    ("7", "±7"),
    ("7", "+/-7"),
    ("7", r"\boxed{\pm 7}"),
    ("7", "The answer is ± 7 metres."),
    (r"\pm 7", "7"),
    ("7", "6 or 7"),
    ("7", "The answer is 7 or 8."),
    ("7", "The answer is 7, or maybe 8."),
    ("7", "It could be 5, 6, 7"),
    ("7", "It is between 6 and 7."),
    ("7", "5 6 7"),
    ("7", "3 4"),
    ("7", "5\n6\n7"),
    ("7", r"\boxed{6} \boxed{7}"),
    ("7", r"Either $\boxed{6}$ or perhaps $\boxed{7}$"),
    ("7", r"\boxed{7 \text{ or } 8}"),
    ("7", r"\boxed{7 \text{ or 8}}"),
    ("7", "The answer is not 7."),
    ("7", "It is more than 7."),
    ("7", "x > 7"),
    ("7", "7 million"),
    ("7", r"\boxed{7 \text{ million}}"),
    ("7", "7x"),
    ("7", "The answer is 7x + 1 apples."),
    ("7", r"\boxed{7!}"),
    ("7", "The answer is 7/2."),
    ("7", "The answer is 7 pi."),
    ("7", "It is the square root of 7."),
    ("(1, 2)", "(2, 1)"),
    ("(1, 2)", "[1, 2]"),
    ("1100", "(1,100)"),
    ("1, -2", "1"),
    ("4210_{5}", "4210_{7}"),
    (r"\text{east}", "seat"),
    ("x + y = 1", "1"),
    ("x^2 = -1", "x^2 = -2"),
    ("7", "The answer is 7 (or 8)"),
    ("7", "7 squared"),
    ("7", r"\boxed{7 \mathrm{i}}"),
]


async def test_plain_numbers_need_no_worker(sandbox, make_task, monkeypatch):
    monkeypatch.delattr(MathWorkers, "compare")
    graders = Graders(sandbox)
    grades = [(g, r, (await graders(make_task("math", g), r)).correct) for g, r, _ in PLAIN]
    assert grades == PLAIN


@pytest.mark.slow
@pytest.mark.parametrize(("gold", "response"), ALGEBRA)
async def test_equivalent_forms_are_right(graders, make_task, gold, response):
    assert await graders(make_task("math", gold), response) == Grade(True)


@pytest.mark.slow
@pytest.mark.parametrize(("gold", "response"), LENIENT)
async def test_e6_near_misses_and_hedges_are_wrong(graders, make_task, gold, response):
    assert (await graders(make_task("math", gold), response)).correct is False


@pytest.mark.parametrize(
    ("question", "response"), [("What percentage?", "25%"), ("How many millions?", "25 million")]
)
async def test_the_question_sets_the_scale(graders, make_task, question, response):
    assert (await graders(make_task("math", "25", question=question), response)).correct


@pytest.mark.parametrize(
    ("response", "correct"),
    [
        ("-105", True),
        ("-105.1", False),
        ("100", False),
        pytest.param(
            r"-0.98 \times 10^2 \mathrm{~kJ} \mathrm{mol}^{-1}", True, marks=pytest.mark.slow
        ),
        pytest.param(r"-\frac{180}{2}", False, marks=pytest.mark.slow),
    ],
)
async def test_tolerance_is_relative(graders, make_task, response, correct):
    assert (await graders(make_task("math", "-100", tolerance=0.05), response)).correct is correct


@pytest.mark.slow
async def test_e5_one_tower_of_powers_among_200_right_answers(sandbox, make_task):
    before = set(psutil.Process().children())
    with Graders(sandbox) as graders:
        calls = [graders(make_task("math", str(n)), rf"\frac{{{2 * n}}}{{2}}") for n in range(200)]
        grades = await asyncio.gather(graders(make_task("math", "1"), "9^9^9^9"), *calls)
    assert grades == [Grade(False, "timed out")] + [Grade(True)] * 200
    assert set(psutil.Process().children()) <= before


@pytest.mark.slow
def test_a_worker_that_was_killed_is_replaced_in_the_next_event_loop(sandbox, make_task):
    before = set(psutil.Process().children())
    with Graders(sandbox) as graders:
        assert asyncio.run(graders(make_task("math", "1/2"), "0.5")).correct
        (worker,) = set(psutil.Process().children()) - before
        worker.kill()
        assert asyncio.run(graders(make_task("math", "1/2"), "0.5")).correct


async def test_e4_a_worker_that_cannot_start_leaves_it_ungraded(sandbox, make_task, monkeypatch):
    monkeypatch.setattr("sys.executable", "false")
    with Graders(sandbox) as graders:
        grade = await graders(make_task("math", "1/2"), "0.5")
    assert grade.correct is None
    assert "did not start" in grade.reason
