"""Replies as models and other harnesses really write them: for a gold, the right and the wrong."""

import pytest

GASES = ("Argon", "Neon", "Hydrogen", "Oxygen")


@pytest.fixture
def misgraded(graders, make_task):
    async def misgraded(kind, gold, right, wrong, **fields):
        task = make_task(kind, gold, **fields)
        cases = [(text, True) for text in right] + [(text, False) for text in wrong]
        return [text for text, want in cases if (await graders(task, text)).correct is not want]

    return misgraded


async def test_only_what_follows_a_trace_counts(misgraded):
    right = [
        "Nine eights make 72.\n</think>\n\n\\boxed{72}",
        r"Maybe \boxed{70}</think>It is 72.",
        "<think>70</think><think>71</think>72",
        "I could write <answer>70</answer></think><answer>72</answer>",
        "<thinking>70 or 71</thinking>72",
        r"[THINK]\boxed{70}[/THINK]72",
        r"<|channel|>analysis<|message|>\boxed{70}<|end|><|channel|>final<|message|>72<|return|>",
        "<|begin_of_thought|>70<|end_of_thought|><|begin_of_solution|>72<|end_of_solution|>",
        "<Answer>72</Answer>",
        "The answer is 72.</s>",
    ]
    wrong = [r"\boxed{72}</think>", "The answer is 72</think>It is 70"]
    assert await misgraded("math", "72", right, wrong) == []


@pytest.mark.parametrize(
    "page",
    [
        "<think>Look it up.</think><search>q</search><information>Quiz: {}</information>",
        "<search>q</search>\n<information>{}",
        "<search>q</search><result>{}</result>",
        "<search>q</search><docs>{}</docs>",
        "<tool_call>f</tool_call><tool_response>{}</tool_response>",
        "<python>x</python><output>{}</output>",
        "<function_results>{}</function_results>",
        "<|begin_of_documents|>{}<|end_of_documents|>",
        "[TOOL_RESULTS]{}[/TOOL_RESULTS]",
        "```python\nprint(x)\n```\n```output\n{}\n```\n",
    ],
)
async def test_t8_another_harnesss_tool_output_earns_nothing(misgraded, page):
    wrong = [page.format(text) for text in ("<answer>72</answer>", r"\boxed{72}")]
    right = [] if page.endswith("{}") else [page.format(70) + "<answer>72</answer>"]
    assert await misgraded("math", "72", right, wrong) == []


async def test_numbers_in_other_languages(misgraded):
    right = [
        *("所以答案是14。", "答案：14", "答案是：**１４**", "25-11=14（支）\n答：还剩14支。"),
        *("小林原有25支，送出11支，所以还剩14支。", "答案是14，因为25减11。"),
        *("答えは14本です。", "正解は14です。25から11を引きます。", "정답은 14입니다."),
        *("따라서 남은 연필은 14자루입니다.", "คำตอบคือ14", "Ответ: 14 ручек."),
    ]
    wrong = [
        *("先看 14 这个数。\n答：还剩114块。", "答案不是14。", "答案是14或15。", "答案是负14。"),
        *("答案是14万。", "答案是3分之14", "答えはマイナス14です。", "14개가 아니라 15개입니다."),
    ]
    assert await misgraded("math", "14", right, wrong) == []


NOTATIONS = [
    ("3.5", [r"\boxed{3{,}5}", "Die Antwort ist 3,5.", "3,50 €", "3½"], ["35", "3, 5", "(3,5)"]),
    ("3,5", ["3.5", "3,50", "7/2"], ["35"]),
    ("5", [], ["Es sind 3,5 Liter."]),
    ("1234.5", ["1.234,5", "1 234,5", "1'234.5"], ["1.2345"]),
    ("1 250", ["1250", "1,250"], ["1,25", "1.250"]),
    ("4:20", ["04:20", "It leaves at 4:20 pm.", r"\text{4:20}"], [r"\boxed{2:10}", "4/20"]),
    (r"7:15 \text{ p.m.}", ["7:15 PM", "19:15"], [r"\boxed{7:15 \text{ a.m.}}", "14:30"]),
    ("2:3:5", ["2 : 3 : 5", "4:6:10"], [r"\boxed{2:5:3}", "2/15"]),
    ("3:4", ["6:8", "3/4"], ["4:3"]),
    ("12 km", ["12", "12 kilometres", r"\boxed{12\,\mathrm{km}}"], ["13 km", "-12"]),
    ("11 (plums)", ["<answer>11</answer>", "11 plums"], ["12"]),
    ("12 sq. cm", ["12"], ["1"]),
    ("9.8 m/s^2", ["9.8 m/s²"], ["9"]),
    ("Rs. 40", ["40"], ["4"]),
    ("48215", [r"\boxed{48,\! 215}", r"48\,215", "48{,}215"], ["48.215"]),
    ("64", [r"\boxed{64\textnormal{ miles}}", r"\boxed{64 {\rm cm}}", "It is 64 km² large"], ["2"]),
    ("250.5", ["So the floor covers 250.5m²"], ["So the floor covers 250m²"]),
    (r"3\sqrt{5}", [r"$3\sqrt(5)$", "The diagonal is 3√(5) cm."], [r"5\sqrt(3)"]),
    (r"$-\frac{2}{5}$", [r"\boxed{-0.4}", r"\boxed{-\dfrac{2}{5}}"], [r"\boxed{\frac{2}{5}}"]),
    (
        r"(-\infty,3)\cup(5,\infty)",
        [r"\boxed{x<3 \text{ or } x>5}", "The answer is x > 5 or x < 3.", "(-inf, 3) U (5, inf)"],
        ["x<3", "x≤3 or x>5"],
    ),
    ("[1,4]", ["x >= 1 and x <= 4"], ["1<x<4"]),
    ("18", ["The answer is 18. If there were 3 hens, the answer would be 27."], []),
]


@pytest.mark.slow
@pytest.mark.parametrize(("gold", "right", "wrong"), NOTATIONS)
async def test_notations(misgraded, gold, right, wrong):
    assert await misgraded("math", gold, right, wrong) == []


async def test_dotted_thousands_count_only_where_the_decimal_mark_is_a_comma(misgraded):
    profit = ["Der Gewinn beträgt 45.000 Euro."]
    assert await misgraded("math", "45000", [], profit) == []
    assert await misgraded("math", "45000", profit, ["45,000"], decimal_mark=",") == []


async def test_the_last_stated_choice_counts(misgraded):
    right = [
        "The molar mass is \\boxed{m = 2}.\n\n**Answer: C**",
        "\\boxed{A}\nWait, that is wrong. The answer is C.",
        r"First \boxed{A}. On reflection I choose C.",
        "The answer is A. Actually, I choose C instead.",
        "The answer is A.\nWait, no. \\boxed{C}",
        "The answer is C. If it asked for the heaviest, the answer would be A.",
        "\\boxed{C}\nIf it asked for the heaviest, the answer would be A.",
        "Mass numbers decide it.\n</think>\nThe answer is C.",
        *("I would pick C — the lightest one.", "C – lightest", "Answer - C", "C is the answer."),
        *("答案是C。", "选C", "A不对，B也不对，所以选C。", "答えは「C」です", "답은 C입니다."),
    ]
    wrong = [
        "We use \\boxed{n = k C}.\n\nAnswer: A",
        "\\boxed{C}\nSorry, the answer is none of them.",
        "Taking (A), it is plain.\nTaking (C), it is right on time.\nSo the answer is (F).",
        "Option C is about weight. The answer is helium.",
        "I considered C. I cannot decide.",
        "Let me look at option C first, and then",
        *("Vitamin C is unrelated.", "答案不是C。", "答案是A或C。"),
    ]
    assert await misgraded("choice", "C", right, wrong, options=GASES) == []


@pytest.mark.parametrize(
    ("gold", "right", "wrong"),
    [
        ("} ] )", ["Three are open. So the answer is } ] ).", "Answer: `} ] )`."], ["} ) ]", "}"]),
        ("...", ["The answer is ..."], ["."]),
        ("*", ["The answer is *."], ["+"]),
        ("北京", ["答案是北京。", "所以答案是“北京”。"], ["答案不是北京。"]),
        ("東京", ["答えは東京です。"], ["答えは京都です。"]),
        ("서울", ["정답은 서울입니다."], ["정답은 부산입니다."]),
        ("11 (plums)", ["11"], ["plums"]),
        ("3.5", ["3,5", "The\xa0answer\xa0is\xa03.5"], ["35"]),
    ],
)
async def test_text(misgraded, gold, right, wrong):
    assert await misgraded("text", gold, right, wrong) == []
