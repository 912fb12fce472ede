"""Notices a server that cuts a long prompt to fit, and answers as if it had read it all."""

from collections.abc import Sequence
from itertools import accumulate

from coa_core.types import Message

_SMALLEST_CONTEXT = 256
_REMEMBERED = 4096


class ContextWatch:
    def __init__(self) -> None:
        self._counts: dict[int, int] = {}  # a conversation's hash, and its reported prompt tokens

    def is_cut(self, messages: Sequence[Message], tokens: int, remember: bool) -> bool:
        """It is if a conversation grew and its count did not, or if it has far more words than
        tokens. A count that falls by half is of a server that leaves out what it has cached."""
        texts = [message["content"] for message in messages]
        *earlier, whole = accumulate(texts, lambda before, text: hash((before, text)), initial=0)
        stalled = any(tokens <= self._counts.get(each, 0) < 2 * tokens for each in earlier)
        if remember:
            self._counts[whole] = tokens
            if len(self._counts) > _REMEMBERED:
                del self._counts[next(iter(self._counts))]
        words = sum(word.isalpha() for text in texts for word in text.split())
        return tokens >= _SMALLEST_CONTEXT and (stalled or words > 1.5 * tokens)
