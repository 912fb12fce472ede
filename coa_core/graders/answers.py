"""Finds the answer in a response, using only what the model wrote."""

import re

from coa_core.graders.languages import STATEMENT
from coa_core.rollouts.tags import ROLE_TAGS, TOOL_TAGS
from coa_core.types import Kind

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
_TAG = re.compile(r"<(/?)([a-zA-Z][\w-]{0,40}+)(?: [^<>\n]{0,200}+)?>")
# These rewrite other formats of traces and tool output, and drop markers that carry no meaning.
_REWRITES = (
    (r"(?s)\A.{0,80}?analysis.*<\|channel\|>final<\|message\|>", ""),
    (r"<\|(?:begin|end)_of_(?:solution|box)\|>|(?:<\|\w{1,20}\|>|</s>)\s*+\Z", ""),
    (r"<\|begin_(?:of_)?(\w{1,40})\|>|\[(THINK|TOOL_RESULTS)\]", r"<\1\2>"),
    (r"<\|end_(?:of_)?(\w{1,40})\|>|\[/(THINK|TOOL_RESULTS)\]", r"</\1\2>"),
    (r"(?i)<(/?)(?:seed:)?(?:think(?:ing)?|thought)>", r"<\1think>"),
    (r"(?i)<(/?)answer>", r"<\1answer>"),
    (r"(?s)(?<=\n```)\s*+```output\n.*?(?:```|\Z)", ""),  # after a program, as in NuminaMath
)
# In other harnesses, tool output is a block with one of these names, or any that follows a call.
_OUTPUT = re.compile(
    r"observations?|obs|information|documents|interpreter"
    r"|(?:tool|function|search|code|execution)[_-]?(?:response|result|output)s?"
)
# These may also be the model's own, but an <answer> inside one is quoted.
_QUOTING = re.compile(r"(?:result|output|passage|doc|document|snippet|page|context)s?|tool|stdout")
_CALL = re.compile(r"\w*(?:search|query|calls?|python|code)|tool(?:_use)?|action|crawl_page")
_ENDED = re.compile(r"(.+(?=\n)|.+?[.!](?= ))")  # a line, or else a sentence
# <code> is also HTML, so it marks a trajectory only at the start of a line.
_TAGS = "|".join(tag for tag in (*ROLE_TAGS, *TOOL_TAGS, "observation") if tag != "code")
_TAGGED = re.compile(rf"</?(?:{_TAGS})>|^[ \t]*+<code>", re.MULTILINE)


def final_answer(response: str) -> str | None:
    """Returns a trajectory's last <answer> block, or all of a free text. None is no answer.

    Plain text after a reasoning model's trace is free text. Its <think> may be in the prompt.
    """
    return indented_answer(response).strip() or None


def indented_answer(response: str) -> str:
    """Returns `final_answer` with its first line still indented, as a function body needs."""
    *earlier, last = _own_parts(response)
    own = "\n".join((*earlier, last))
    free = "" if "<observation>" in response else _after_trace(last)
    if free.strip() and not _TAGGED.search(free) and (not earlier or "<answer>" not in own):
        return free
    _, opened, text = own.rpartition("</answer>")[0].rpartition("<answer>")
    return text.partition("</answer>")[0] if opened else ""


def finished_part(kind: Kind, cut_off: str) -> str:
    """Returns what may be graded of a reply that hit its token limit: an answer that it had marked
    and completed. Its last number or letter is only where it happened to stop. A program, a query
    or an essay is checked as a whole, and stays as it is."""
    if kind not in ("math", "choice", "text") or "</answer>" in cut_off:
        return cut_off
    text = final_answer(cut_off) or ""
    if boxes := boxed(text):
        return ", ".join(rf"\boxed{{{box}}}" for box in boxes if box)
    ended = (found[1] for each in statements(text) if (found := _ENDED.match(each)))
    return next((f"Answer: {stated}" for stated in ended), "")


def boxed(text: str) -> list[str]:
    r"""Returns the content of the last \boxed{…}, and of any boxes offered together with it."""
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
    """Returns the text from the last box's content on, or all of it if there is no box."""
    return text[max((box.end() for box in _BOX.finditer(text)), default=0) :]


def statements(text: str, also: re.Pattern[str] | None = None) -> list[str]:
    """Returns what follows each "the answer is", "Answer:" and the like, the last one first."""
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
    """Strips LaTeX text commands and Markdown emphasis."""
    text = re.sub(r"\\(?:text|math)(?:bf|rm|it|normal)?\s*\{([^{}]*)\}", r"\1", text)
    return text.replace("**", "").replace("\\ ", " ").strip("*`\t\r\n ")


def _closing_brace(text: str, start: int) -> int:
    depth = 1
    for brace in _BRACE.finditer(text, start):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if depth == 0:
            return brace.end()
    return -1


def _after_trace(text: str) -> str:
    """Drops a leading trace, which may try out an <answer>. A trajectory is kept whole."""
    trace, closed, reply = text.partition("</think>")
    before = trace.partition("<think>")[0] if "<think>" in trace else ""
    if not closed or before.strip():
        return text
    more, _, last = reply.rpartition("</think>")
    return reply if _TAGGED.search(re.sub("</?think>", "", more)) else last


def _own_parts(response: str) -> list[str]:
    """Returns what the model wrote before, between and after tool outputs.

    An unclosed output runs to the end, and a stray closing tag extends the output before it.
    """
    for pattern, replacement in _REWRITES:
        response = re.sub(pattern, replacement, response)
    parts: list[str] = []
    closed = {tag[0] for tag in _TAG.finditer(response) if tag[1]}
    start: int | None = 0  # of the model's current text; None inside an output
    output, call_end, answering = "", None, False
    quote: re.Match[str] | None = None
    for tag in _TAG.finditer(response):
        closes, name = bool(tag[1]), tag[2].lower()
        if closes and name == output:
            start, answering = tag.end(), False
        elif start is None:
            continue
        elif name == "answer" and quote and not closes:
            parts.append(response[start : quote.start()])
            start, output, quote = None, quote[2].lower(), None
        elif name == "answer":
            answering = not closes
        elif closes:
            quote = None if quote and quote[2].lower() == name else quote
        elif name == "observation" or not answering:
            is_called = call_end is not None and not response[call_end : tag.start()].strip()
            is_next_step = name in ROLE_TAGS or _CALL.fullmatch(name)
            if _OUTPUT.fullmatch(name) or (is_called and not is_next_step):
                parts.append(response[start : tag.start()])
                start, output, quote = None, name, None
            elif name in ROLE_TAGS or not quote:
                quote = tag if _QUOTING.fullmatch(name) and f"</{tag[2]}>" in closed else None
        call_end = tag.end() if closes and _CALL.fullmatch(name) else None
    return [*parts, "" if start is None else response[start:]]
