"""Reads the reply of an OpenAI-compatible server, and parts the answer from the reasoning."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from coa_core.types import Message

_TAG = re.compile(r"<(/?)think(?:ing)?>")
_CHARS_PER_TOKEN = 4


@dataclass(frozen=True)
class Completion:
    answer: str
    out_of_tokens: bool
    thought: bool
    prompt_tokens: int
    generated_tokens: int  # the trace included
    usage_estimated: bool
    cached_tokens: int  # as the server reports them

    @property
    def stopped_while_thinking(self) -> bool:
        return self.thought and not self.answer and not self.out_of_tokens

    @classmethod
    def parse(cls, data: bytes, messages: Sequence[Message], reasons: bool) -> Self:
        """`reasons` says that the model thinks first. Raises a ValueError that quotes nothing."""
        try:
            reply = json.loads(data)
            choice = reply["choices"][0]
            message, finish = choice["message"], choice.get("finish_reason")
            content, trace = _texts(message)
            usage: Any = reply.get("usage") or {}
            prompt, generated = usage.get("prompt_tokens"), usage.get("completion_tokens")
            hidden = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens")
            cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
        except (ValueError, LookupError, TypeError, AttributeError):
            raise ValueError("something other than a chat completion") from None
        if finish in ("error", "abort", "content_filter", "insufficient_system_resource"):
            raise ValueError(f"a reply that ended with {finish}")

        out_of_tokens = finish in ("length", "model_length")
        answer = _without_trace(content)
        thought = bool(trace or hidden) or answer != content
        if thought:
            answer = answer.lstrip()
        elif reasons and out_of_tokens:
            answer = ""  # the chat template opened the trace, and the model never closed it
        estimated = not (isinstance(prompt, int) and isinstance(generated, int))
        if estimated:
            prompt = _estimate("".join(message["content"] for message in messages))
            generated = _estimate(trace + content)
        answer = answer.encode(errors="replace").decode()  # half a surrogate pair is valid JSON
        cached = min(cached, prompt) if isinstance(cached, int) else 0
        return cls(answer, out_of_tokens, thought, prompt, generated, estimated, cached)


def _texts(message: dict[str, Any]) -> tuple[str, str]:
    """The content, and the trace if the server keeps it apart."""
    content = message.get("content") or ""
    trace = message.get("reasoning_content") or message.get("reasoning") or ""
    if not isinstance(content, str):
        trace = trace or "".join(str(part.get("thinking", "")) for part in content)
        content = "".join(part["text"] for part in content if part["type"] == "text")
    return content, str(trace)


def _without_trace(content: str) -> str:
    kept: list[str] = []
    start, opened = 0, None
    for count, tag in enumerate(_TAG.finditer(content)):
        if not tag[1]:
            opened = tag.start() if opened is None else opened
        elif opened is not None:
            kept.append(content[start:opened])
            start, opened = tag.end(), None
        elif count == 0:  # the chat template opened it
            start = tag.end()
    # An unclosed tag in mid-line is only being talked about.
    if opened is not None and content[start:opened].rpartition("\n")[2].strip():
        opened = None
    return "".join(kept) + content[start:opened]


def _estimate(text: str) -> int:
    return -(-len(text) // _CHARS_PER_TOKEN)
