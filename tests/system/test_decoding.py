import pytest

from coa_core.system.decoding import encoding_of

TEXT = "question;answer\r\nWho runs the “café”, now?;Zoë – €5\r\n"


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
)
def test_the_usual_encodings_are_told_apart(encoding):
    assert encoding_of(TEXT.encode(encoding)) == encoding


@pytest.mark.parametrize(
    "text",
    [
        "∑∫≤≥→ ★ 😀 ±×÷ $$^^__",
        "一盒有12块糖",
        "x,½",
        "5×3²,45°",
        "Ä;Ö",
        "coding: cp1252 é",
        "a",
        "",
    ],
)
def test_utf_8_is_read_whatever_it_says(text):
    assert encoding_of(text.encode()) == "utf-8"


def test_a_sample_may_end_inside_a_character_and_have_its_only_accent_late():
    assert encoding_of(("糖" * 999).encode()[:-1]) == "utf-8"
    assert encoding_of(("a,b\n" * 100_000 + "Café, again").encode("cp1252")) == "cp1252"
