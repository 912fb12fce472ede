"""A chat endpoint that plays the teacher's agents from a script, and measures how busy it is."""

import asyncio
import json
import multiprocessing
import random
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager

from aiohttp import web

ANSWER = "The river Ule"
_SLOW_SHARE, _SLOW_FACTOR = 1 / 500, 40
_NOTE = "I have noted what the task asks for, and what the results so far say about it. " * 2


class _StandIn:
    def __init__(self, latency_s: float) -> None:
        self._latency_s, self._random = latency_s, random.Random(0)
        self._calls = self._under_way = self._most_at_once = 0
        self._busy_s = self._first = self._last = 0.0

    async def complete(self, request: web.Request) -> web.Response:
        began = time.monotonic()
        self._first, self._calls = self._first or began, self._calls + 1
        self._under_way += 1
        self._most_at_once = max(self._most_at_once, self._under_way)
        body = await request.json()
        if self._latency_s:
            slow = self._random.random() < _SLOW_SHARE
            await asyncio.sleep(self._latency_s * (_SLOW_FACTOR if slow else 1))
        self._under_way, self._last = self._under_way - 1, time.monotonic()
        self._busy_s += self._last - began
        choice = {"message": {"content": _reply(body)}, "finish_reason": "stop"}
        usage = {"prompt_tokens": (request.content_length or 0) // 4, "completion_tokens": 30}
        return web.json_response({"choices": [choice], "usage": usage})

    async def counts(self, request: web.Request) -> web.Response:
        mean = self._busy_s / (self._last - self._first)
        found = {"calls": self._calls, "most_at_once": self._most_at_once, "mean_at_once": mean}
        return web.json_response(found)


def _reply(body: dict) -> str:
    """A plan, an answer and its double check take six calls. One run in ten also searches."""
    *_, said, cue = (message["content"] for message in body["messages"])
    if "response_format" in body:
        options = body["response_format"]["json_schema"]["schema"]["properties"]["verdict"]["enum"]
        wanted = "search" if body["seed"] % 10 == 0 and ANSWER not in said else "answer"
        return json.dumps({"verdict": wanted if wanted in options else options[-1]})
    if cue.startswith("Searcher"):
        return f"town {body['seed'] % 1000}"
    if cue.startswith("Answerer"):
        return ANSWER
    return f"{_NOTE}{ANSWER}." if "what does this tell" in cue else _NOTE


def _serve(listening: socket.socket, latency_s: float) -> None:
    app, stand_in = web.Application(), _StandIn(latency_s)
    app.add_routes([web.post("/chat/completions", stand_in.complete)])
    app.add_routes([web.get("/counts", stand_in.counts)])
    web.run_app(app, sock=listening, backlog=1024, access_log=None, print=None)


@contextmanager
def serving(latency_s: float) -> Iterator[str]:
    """Its address. It has a process of its own, so its work is not counted as the client's."""
    with socket.create_server(("127.0.0.1", 0)) as listening:
        context = multiprocessing.get_context("spawn")
        server = context.Process(target=_serve, args=(listening, latency_s), daemon=True)
        server.start()
        try:
            yield f"http://127.0.0.1:{listening.getsockname()[1]}"
        finally:
            server.terminate()
            server.join()
