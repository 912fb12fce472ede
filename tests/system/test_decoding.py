import pytest

from coa_core.system.decoding import decode

TEXT = "question;answer\r\nWho runs the “café”, now?;Zoë – €5\r\n"


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
)
def test_the_usual_encodings_are_read(encoding):
    assert str(decode(TEXT.encode(encoding))) == TEXT


@pytest.mark.parametrize(
    "text", ["∑∫≤≥→ ★ 😀 ±×÷ $$^^__", "一盒有12块糖", "x,½", "5×3²,45°", "Ä;Ö", "coding: cp1252 é"]
)
def test_utf_8_is_read_whatever_it_says(text):
    assert str(decode(text.encode())) == text


def test_another_encoding_is_read_only_when_it_is_declared():
    text = "question,answer\nКто там?,Никто\n"
    assert decode(text.encode("cp1251")) is None
    assert str(decode(text.encode("cp1251"), "windows-1251", "no-such-codec")) == text
    assert str(decode("Tea at the café.".encode("cp850"), "cp850")) == "Tea at the café."
