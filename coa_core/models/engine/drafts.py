"""Speculative decoding by prompt lookup: agents copy much from their context and from each other.

A drafted token is kept only if it is the one that the request then draws, so no sample changes.
"""

from collections.abc import Sequence

from coa_core.models.engine.request import Request

_MATCHES = (8, 4, 2)  # A draft is as long as the match that it continues.
_MOST_RUNNING = 16  # A larger batch keeps a CPU busy, and wrong drafts cost what right ones save.
_REMEMBERED = 4096  # tokens, of a request's own and of finished replies
_END = chr(0x10FFFF)  # Tokens are held as characters, for the speed of `str.rfind`.


class Drafter:
    def __init__(self) -> None:
        self._finished = ""

    def remember(self, request: Request) -> None:
        self._finished = (self._finished + _reply(request))[-_REMEMBERED:]

    def drafts(self, running: Sequence[Request]) -> dict[Request, list[int]]:
        if len(running) > _MOST_RUNNING:
            return {}
        replies = self._finished + "".join(map(_reply, running))
        return {
            request: _draft(request, replies)[: request.limit - len(request.tokens) - 1]
            for request in running
        }


def _text(tokens: Sequence[int]) -> str:
    return "".join(map(chr, tokens))


def _reply(request: Request) -> str:
    return _text(request.tokens[-len(request.logprobs) - _MATCHES[0] :]) + _END


def _draft(request: Request, replies: str) -> list[int]:
    own = _text(request.tokens[-_REMEMBERED:]) + _END
    for length in _MATCHES:
        tail = own[-length - 1 : -1]
        for text in (own, replies):
            start = text.rfind(tail)
            while start >= 0 and text[start + len(tail)] == _END:
                start = text.rfind(tail, 0, start + len(tail) - 1)
            if start >= 0:
                following = text[start + len(tail) : start + len(tail) + length]
                return list(map(ord, following.partition(_END)[0]))
    return []
