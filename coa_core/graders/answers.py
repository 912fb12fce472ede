"""Find the answer in a response, using only what the model wrote."""

import re

from coa_core.rollouts.tags import ROLE_TAGS, TOOL_TAGS

_OBSERVATION = re.compile(r"<(/?)observation>")
# <code> is also HTML, so it marks a trajectory only at the start of a line.
_TAGS = "|".join(tag for tag in (*ROLE_TAGS, *TOOL_TAGS, "observation") if tag != "code")
_TAGGED = re.compile(rf"</?(?:{_TAGS})>|^[ \t]*+<code>", re.MULTILINE)
_REASONING = re.compile(r"\s*<think>.*?</think>", re.DOTALL)

_BOX = re.compile(r"\\(?:boxed|fbox)(?:\s*+(\{)|\s++([^\s$]+))")
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)
_FILLER = re.compile(r"\\(?:text|quad|qquad)|\\[ ,;()\[\]]|[\s$*{}]|\b[a-zA-Z]\s*=")
_JOINER = re.compile(r"[,;/]?(?:and)?")
_ALTERNATIVE = re.compile(r"[^.\n]{0,20}\b(?:or|maybe|perhaps|possibly)\b[^.\n]{0,20}")

_STATEMENT = re.compile(
    r"\b(?:answer|(?:correct|best|right) (?:option|choice))(?: to [^.:\n]{1,60}?)?[*_ ]*+"
    r"(?:(?:is|are|would be|should be|must be|will be)\b[*_ ]*+:?|[:=：])|^####(?= *[-+$\d])|^A:",
    re.IGNORECASE | re.MULTILINE,
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s++(?=[A-Z])|\n")


def final_answer(response: str) -> str | None:
    """The last <answer> block of a trajectory, or all of a free text. None if that is empty.

    Plain text after a single opening <think> block is a reasoning model's free text.
    """
    return indented_answer(response).strip() or None


def indented_answer(response: str) -> str:
    """`final_answer` with the indentation of its first line, which a function body needs."""
    closed = _without_observations(response).rpartition("</answer>")[0]
    _, opened, text = closed.rpartition("<answer>")
    return text.partition("</answer>")[0] if opened else _free_text(response)


def _free_text(response: str) -> str:
    if reasoning := _REASONING.match(response):
        if "<observation>" in reasoning[0]:
            return ""
        response = response[reasoning.end() :]
    return "" if _TAGGED.search(response) else response


def _without_observations(response: str) -> str:
    """An unclosed block runs to the end, and a stray closing tag extends the block before it."""
    kept: list[str] = []
    start: int | None = 0  # of the model's current text; None inside an observation
    for tag in _OBSERVATION.finditer(response):
        if not tag[1]:
            if start is not None:
                kept.append(response[start : tag.start()])
            start = None
        elif kept:
            start = tag.end()
    return "\n".join(kept if start is None else [*kept, response[start:]])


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


def _closing_brace(text: str, start: int) -> int:
    depth = 1
    for brace in _BRACE.finditer(text, start):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if depth == 0:
            return brace.end()
    return -1


def statements(text: str) -> list[str]:
    """What follows each "the answer is", "Answer:" and their like, the last one first."""
    ends = [found.end() for found in _STATEMENT.finditer(text)][-8:]
    rests = (text[end:].lstrip("*: \t\r\n").rstrip() for end in reversed(ends))
    return [rest for rest in rests if rest]


def sentences(text: str) -> list[str]:
    return [part.strip() for part in _SENTENCE_END.split(text) if part.strip()]


def unstyled(text: str) -> str:
    """Without LaTeX text commands and Markdown emphasis."""
    text = re.sub(r"\\(?:text|math)(?:bf|rm|it|normal)?\s*\{([^{}]*)\}", r"\1", text)
    return text.replace("**", "").replace("\\ ", " ").strip("*`\t\r\n ")
