"""Reads a server's reply: the answer, the reasoning, and signs that it dropped context."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Self

from coa_core.types import Message

_TAG = re.compile(r"<(/?)think(?:ing)?>")
_CHARS_PER_TOKEN = 4
_SMALLEST_CONTEXT = 256
_REMEMBERED = 4096


class ContentFiltered(ValueError):
    """The provider withheld the reply, and would do so again."""


class ReportedError(Exception):
    """The server sent an error as its completion. One without a status counts as HTTP 502."""

    def __init__(self, error: object) -> None:
        code = str(error.get("code")) if isinstance(error, dict) else ""
        self.status = int(code) if re.fullmatch(r"[45]\d\d", code) else 502
        self.said = json.dumps(error)


@dataclass(frozen=True)
class Completion:
    answer: str
    reasoning: str
    has_content: bool  # false for `content: null`
    out_of_tokens: bool
    thought: bool
    prompt_tokens: int
    generated_tokens: int  # the trace included
    usage_estimated: bool
    cached_tokens: int  # as the server reports them

    @classmethod
    def used_up(cls, tokens: int) -> Self:
        """Returns an empty completion whose hidden reasoning took all of its tokens."""
        return cls("", "", False, True, True, 0, tokens, False, 0)

    @classmethod
    def parse(cls, data: bytes, messages: Sequence[Message], reasons: bool) -> Self:
        """Parses a response, or raises a ValueError that quotes none of it. `reasons` says that the
        model thinks before it answers."""
        try:
            reply = json.loads(data)
            reply = reply[0] if isinstance(reply, list) else reply
            if error := reply.get("error") or reply["choices"][0].get("error"):
                raise ReportedError(error)
            choice = reply["choices"][0]
            message, finish = choice["message"], choice.get("finish_reason")
            content, trace = _texts(message)
            usage: Any = reply.get("usage") or {}
            prompt, generated = usage.get("prompt_tokens"), usage.get("completion_tokens")
            hidden = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens")
            total = usage.get("total_tokens")
            if (
                isinstance(total, int)
                and isinstance(prompt, int)
                and total > prompt + (generated or 0)
            ):
                hidden, generated = True, total - prompt  # Gemini counts its thinking only there.
            cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
        except (ValueError, LookupError, TypeError, AttributeError):
            raise ValueError("something other than a chat completion") from None
        if finish == "content_filter" or (message.get("refusal") and not content):
            raise ContentFiltered("a reply that its content filter withheld")
        if finish in ("error", "abort", "insufficient_system_resource"):
            raise ValueError(f"a reply that ended with {finish}")

        out_of_tokens = finish in ("length", "model_length")
        answer, inline = _split_trace(content)
        thought = bool(trace or hidden) or answer != content
        if thought:
            answer = answer.lstrip()
        elif reasons and out_of_tokens:
            answer, inline = "", content  # the template opened the trace, and it never closed
        estimated = not (isinstance(prompt, int) and isinstance(generated, int))
        if estimated:
            prompt = _estimate("".join(message["content"] for message in messages))
            generated = _estimate(trace + content)
        # Half a surrogate pair is valid JSON, but cannot be stored.
        answer, trace = (t.encode(errors="replace").decode() for t in (answer, trace or inline))
        cached = min(cached, prompt) if isinstance(cached, int) else 0
        has_content = bool(content) or message.get("content") is not None
        counts = (prompt, generated, estimated, cached)
        return cls(answer, trace.strip(), has_content, out_of_tokens, thought, *counts)


class ContextWatch:
    def __init__(self) -> None:
        self._counts: dict[int, int] = {}  # a conversation's hash, and its reported prompt tokens

    def is_cut(self, messages: Sequence[Message], tokens: int, remember: bool) -> bool:
        """Returns whether the server cut the prompt: a conversation grew and its count did not, or
        it has far more words than tokens. A count that halves only leaves out cached tokens."""
        texts = [message["content"] for message in messages]
        *earlier, whole = accumulate(texts, lambda before, text: hash((before, text)), initial=0)
        stalled = any(tokens <= self._counts.get(each, 0) < 2 * tokens for each in earlier)
        if remember:
            self._counts[whole] = tokens
            if len(self._counts) > _REMEMBERED:
                del self._counts[next(iter(self._counts))]
        words = sum(word.isalpha() for text in texts for word in text.split())
        return tokens >= _SMALLEST_CONTEXT and (stalled or words > 1.5 * tokens)


def _texts(message: dict[str, Any]) -> tuple[str, str]:
    """Returns the content or a tool call's arguments, and any separate reasoning trace."""
    content = message.get("content") or ""
    if calls := message.get("tool_calls"):
        arguments = calls[0]["function"]["arguments"]
        content = arguments if isinstance(arguments, str) else json.dumps(arguments)
    trace = message.get("reasoning_content") or message.get("reasoning") or ""
    if not isinstance(content, str):
        trace = trace or "".join(str(part.get("thinking", "")) for part in content)
        content = "".join(part["text"] for part in content if part["type"] == "text")
    return content, str(trace)


def _split_trace(content: str) -> tuple[str, str]:
    """Returns the text outside the thinking tags, and the text inside them."""
    kept: list[str] = []
    traces: list[str] = []
    start, opened = 0, None
    for count, tag in enumerate(_TAG.finditer(content)):
        if not tag[1]:
            opened = tag.start() if opened is None else opened
        elif opened is not None or count == 0:  # the chat template may have opened the first
            kept.append(content[start : opened or 0])
            traces.append(content[opened or 0 : tag.start()])
            start, opened = tag.end(), None
    # An unclosed tag in mid-line is only being talked about.
    if opened is not None and content[start:opened].rpartition("\n")[2].strip():
        opened = None
    if opened is not None:
        traces.append(content[opened:])
    return "".join(kept) + content[start:opened], _TAG.sub("", "\n".join(traces))


def _estimate(text: str) -> int:
    return -(-len(text) // _CHARS_PER_TOKEN)
