import polars as pl
import pytest

from coa_core.distill.filters import FilterSettings, apply_filters, trimmed, without_useless_calls
from coa_core.rollouts.tags import Block

GOOD = "plan:p code:1 observation:x reflection:ok suggested_answer:a double_check:4 answer:a"


def judge(text, kind="text", outcome="right", copies=1, **settings):
    blocks = [dict(zip(("tag", "text"), b.split(":"), strict=True)) for b in text.split()]
    rows = [
        {"id": str(n), "kind": kind, "outcome": outcome, "blocks": blocks, "tools": ["code"]}
        for n in range(copies)
    ]
    return apply_filters(trimmed(pl.DataFrame(rows)), FilterSettings(**settings), 0)


@pytest.mark.parametrize(
    ("text", "row", "verdict"),
    [
        (GOOD, {}, (None, None)),
        (
            "plan:p code:1 observation:x think:t answer:a",
            {"outcome": "wrong"},
            ("complexity", "too few interactions"),
        ),
        (GOOD, {"outcome": "wrong"}, ("quality", "wrong answer")),
        (GOOD, {"outcome": "ungraded"}, ("outage", "could not be graded")),
        ("answer:", {"outcome": "outage"}, ("outage", "a tool or model failed")),
        (GOOD.replace("code:1 observation:x", "think:t"), {}, ("complexity", "too few tool calls")),
        (GOOD.replace("observation:x", "observation:"), {}, ("complexity", "too few tool calls")),
        (GOOD.replace(":x", ":NameError"), {}, ("quality", "check passes an error")),
        (GOOD.replace("code:1", "code:0 observation:NameError code:1"), {}, (None, None)),
        (
            GOOD.replace("code:1", "code:1 observation:x code:1"),
            {},
            ("quality", "repeated tool input"),
        ),
        (GOOD.replace("code:1", "code:2 observation:x code:1"), {}, (None, None)),
        (GOOD.replace("plan:", "think:"), {}, ("quality", "no plan first")),
        (f"{GOOD} think:t", {}, ("quality", "no answer last")),
        (GOOD.replace("plan:p", "plan:"), {}, ("quality", "empty block")),
        (GOOD.replace(":4", ":fine"), {}, ("quality", "unreadable double check")),
        (GOOD.replace("reflection:", "think:"), {"kind": "math"}, ("reflection", "no reflection")),
    ],
)
def test_the_first_filter_that_objects_gives_the_reason(text, row, verdict):
    assert judge(text, **row)["filter", "reason"].row(0) == verdict


def test_question_answering_runs_without_a_reflection_are_thinned_out():
    judged = judge(GOOD.replace("reflection:", "think:"), copies=400, keep_unreflective=0.25)
    assert 70 < judged["filter"].null_count() < 130


@pytest.mark.parametrize(
    ("kind", "score", "weight"), [("text", 2, 3), ("text", 3, 1), ("math", 2, 1)]
)
def test_a_corrected_error_is_repeated(kind, score, weight):
    text = GOOD.replace("code:1", f"double_check:{score} plan:again code:1")
    assert judge(text, kind, correction_weight=3)["weight"].item() == weight


def test_a_low_check_that_led_to_no_repair_is_not_repeated():
    assert judge(GOOD.replace("check:4", "check:2"))["weight"].item() == 1


def test_calls_that_gave_nothing_new_are_trimmed():
    steps = [
        ("wiki_search", "Rinn", "No page matches.", "Try again."),
        ("wiki_search", "Rin", "By Ola.\nOla is from Vik.", "Now Ola."),
        ("wiki_search", "Ola", "Ola is from Vik.", "Vik."),
        ("code", "1 + 1", "Nothing was printed.", "It must print."),
        ("save", "Vik", "", "Saved."),
    ]
    blocks = [
        block
        for tag, text, seen, thought in steps
        for block in (Block(tag, text), Block("observation", seen), Block("think", thought))
    ]
    kept, count = without_useless_calls(blocks, code_is_answer=False)
    own = [block.text for block in kept if block.tag != "observation"]
    assert (own, count) == (["Rin", "Now Ola.", "Vik.", "Vik", "Saved."], 3)
    assert without_useless_calls(blocks, code_is_answer=True)[1] == 2
