"""The parts of an answer that are marked as final: boxes, and "the answer is"."""

import re

from coa_core.graders.languages import STATEMENT

_BOX = re.compile(r"\\(?:boxed|fbox)(?:\s*+(\{)|\s++([^\s$]+))")
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)
_FILLER = re.compile(r"\\(?:text|quad|qquad)|\\[ ,;()\[\]]|[\s$*{}]|\b[a-zA-Z]\s*=")
_JOINER = re.compile(r"[,;/]?(?:and)?")
_ALTERNATIVE = re.compile(r"[^.\n]{0,20}\b(?:or|maybe|perhaps|possibly)\b[^.\n]{0,20}")

_STATEMENT = re.compile(
    r"\b(?:answer|(?:correct|best|right) (?:option|choice))(?: to [^.:\n]{1,60}?)?[*_ ]*+"
    r"(?:(?:is|are|would be|should be|must be|will be)\b(?:[*_]*+:| :(?=\s))?|[:=：])"
    rf"|^####(?= *[-+$\d])|^A:|{STATEMENT}",
    re.IGNORECASE | re.MULTILINE,
)
_SUPPOSED = re.compile(r"\b(?:if|had)\b[^.\n]*would be\W*\Z", re.I)
_LEAD_IN = re.compile(r"(?:[*:]*+\s++|\*\*)*+")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s++(?=[A-Z\u0400-\u042f\u3040-\ud7af])|(?<=[。！？])|\n")


def boxed(text: str) -> list[str]:
    r"""The last \boxed{…}, with those that are offered together with it."""
    run: list[str] = []
    end = 0
    for box in _BOX.finditer(text):
        if box.start() < end:
            continue
        gap = text[end : box.start()]
        if not (_JOINER.fullmatch(_FILLER.sub("", gap)) or _ALTERNATIVE.fullmatch(gap)):
            run = []
        end = _closing_brace(text, box.end()) if box[1] else box.end()
        if end < 0:  # cut off in mid-answer
            return [""]
        content = text[box.end() : end - 1] if box[1] else box[2]
        run.append(_BOX.sub(lambda inner: inner[1] or inner[2], content).strip())
    return list(dict.fromkeys(run))


def after_boxes(text: str) -> str:
    """From the last box's content on."""
    return text[max((box.end() for box in _BOX.finditer(text)), default=0) :]


def _closing_brace(text: str, start: int) -> int:
    depth = 1
    for brace in _BRACE.finditer(text, start):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if depth == 0:
            return brace.end()
    return -1


def statements(text: str, also: re.Pattern[str] | None = None) -> list[str]:
    """What follows each "the answer is", "Answer:" and their like, the last one first."""
    found = [*_STATEMENT.finditer(text), *(also.finditer(text) if also else ())]
    found = sorted(found, key=re.Match.end)[-8:]
    # "If there were two, the answer would be 9" is an aside, unless nothing else is stated.
    firm = [each for each in found if not _SUPPOSED.search(text[: each.end()][-200:])]
    ends = [each.end() for each in firm or found]
    rests = (_LEAD_IN.sub("", text[end:], count=1).rstrip() for end in reversed(ends))
    return [rest for rest in rests if rest]


def sentences(text: str) -> list[str]:
    return [part.strip() for part in _SENTENCE_END.split(text) if part.strip()]


def unstyled(text: str) -> str:
    """Without LaTeX text commands and Markdown emphasis."""
    text = re.sub(r"\\(?:text|math)(?:bf|rm|it|normal)?\s*\{([^{}]*)\}", r"\1", text)
    return text.replace("**", "").replace("\\ ", " ").strip("*`\t\r\n ")
