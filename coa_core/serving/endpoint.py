"""The chat completions protocol. `content` is the answer, and `reasoning_content` the work."""

import asyncio
import hmac
import ipaddress
import json
import logging
import time
import uuid
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from coa_core.rollouts.native_format import assistant_message
from coa_core.serving.assistant import Answer, Assistant
from coa_core.serving.chat_request import ChatRequest
from coa_core.system.errors import BadQuestion, Outage, UserError

log = logging.getLogger(__name__)
Events = asyncio.Queue[str | None]  # the work as it is done, and None at its end


@dataclass(frozen=True)
class Limits:
    max_requests: int = 16  # at once
    max_bytes: int = 1_000_000
    timeout_s: float = 300.0


@dataclass(frozen=True)
class _AnswerWithCalls(Answer):
    calls: list[dict[str, Any]]  # for the caller to run


def make_app(
    assistant: Assistant, name: str, key: str | None, limits: Limits, database: str = ""
) -> Starlette:
    team = assistant._team
    if database or not team or (team.router and "sql" in team.router.kinds.values()):
        assistant.setup_for(database)
    running: set[asyncio.Task[Answer]] = set()

    async def models(request: Request) -> Response:
        _admit(request, key)
        model = {"id": name, "object": "model", "created": 0, "owned_by": "coa"}
        return JSONResponse({"object": "list", "data": [model]})

    async def answer(chat: ChatRequest, events: Events) -> Answer:
        try:
            async with asyncio.timeout(limits.timeout_s):
                if chat.tools or not assistant._has_own_tools:
                    done = await _one_turn(assistant, chat, events)
                else:
                    done = await _all_turns(assistant, chat, events, database)
        except TimeoutError:
            raise HTTPException(504, f"There was no answer in {limits.timeout_s:g} s.") from None
        except BadQuestion as error:
            raise HTTPException(400, str(error)) from None
        except (UserError, Outage) as error:  # its message names the server's own services
            log.warning("A request failed: %s", error)
            raise HTTPException(
                502, "A tool or a model that this server needs has failed."
            ) from None
        except Exception:  # so that a stream also ends with an error that its client can read
            log.exception("A request failed.")
            raise HTTPException(500, "The server failed on this request.") from None
        text = chat.cut(done.text or "")
        return replace(done, text=text, truncated=done.truncated and text == (done.text or ""))

    async def complete(request: Request) -> Response:
        _admit(request, key)
        chat, events = await _read(request, limits), Events()
        if len(running) >= limits.max_requests:
            raise HTTPException(429, "The server is busy. Try again.", {"Retry-After": "1"})
        running.add(work := asyncio.create_task(answer(chat, events)))
        left = asyncio.ensure_future(request.receive())  # which only a disconnection ends
        left.add_done_callback(lambda _: work.cancel())
        for tidy in (running.discard, lambda _: left.cancel(), lambda _: events.put_nowait(None)):
            work.add_done_callback(tidy)
        head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": name}
        if (first := await events.get() if chat.stream else None) is None:
            await asyncio.wait([work])
            if work.cancelled():
                return Response(status_code=499)
            done = work.result()  # a failure before the first text still gets its status
            if not chat.stream:
                return JSONResponse(head | _whole(done))
        stream = _stream(head, chat, first, events, work)
        return StreamingResponse(stream, media_type="text/event-stream")

    routes = [
        Route("/v1/models", models),
        Route("/v1/chat/completions", complete, methods=["POST"]),
    ]
    return Starlette(routes=routes, exception_handlers={HTTPException: _refusal})


async def _all_turns(
    assistant: Assistant, chat: ChatRequest, events: Events, database: str
) -> Answer:
    return await assistant.ask(
        chat.question,
        on_text=lambda text, _: events.put_nowait(text),
        database=database,
        **chat.options,
    )


async def _one_turn(assistant: Assistant, chat: ChatRequest, events: Events) -> Answer:
    turn, truncated, _, episode = await assistant._step(
        chat.conversation, chat.must_call, chat.options
    )
    most = 0 if chat.tool_choice == "none" else None if chat.parallel_tool_calls is not False else 1
    turn, usage = turn._replace(calls=turn.calls[:most]), episode.usage
    events.put_nowait(turn.reasoning)
    calls = assistant_message(turn, f"call_{uuid.uuid4().hex[:24]}").get("tool_calls", [])
    counts = (usage.prompt_tokens, usage.generated_tokens, len(calls))
    return _AnswerWithCalls(turn.text, turn.reasoning, truncated, *counts, calls)


def _calls(answer: Answer) -> list[dict[str, Any]]:
    return answer.calls if isinstance(answer, _AnswerWithCalls) else []


def _admit(request: Request, key: str | None) -> None:
    """Without a key, a web page must not reach us through a name that it points at loopback."""
    if key is not None:
        given = request.headers.get("authorization", "").encode()
        if not hmac.compare_digest(given, f"Bearer {key}".encode()):
            raise HTTPException(401, "The API key is missing or wrong.")
        return
    with suppress(ValueError):
        host = request.url.hostname or ""
        if host == "localhost" or ipaddress.ip_address(host).is_loopback:
            return
    raise HTTPException(403, "Without a key this server answers only as localhost.")


async def _read(request: Request, limits: Limits) -> ChatRequest:
    if not request.headers.get("content-type", "").startswith("application/json"):
        raise HTTPException(415, "Send JSON, with Content-Type: application/json.")
    body = bytearray()
    try:
        async with asyncio.timeout(30):
            async for part in request.stream():
                if len(body := body + part) > limits.max_bytes:
                    raise HTTPException(413, f"The request is over {limits.max_bytes:,} bytes.")
        return ChatRequest.model_validate_json(body)
    except TimeoutError:
        raise HTTPException(408, "The request took too long to arrive.") from None
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"])) or "request"
        raise HTTPException(400, f"{where}: {fault['msg'].removeprefix('Value error, ')}") from None


async def _stream(
    head: dict[str, Any],
    chat: ChatRequest,
    text: str | None,
    events: Events,
    work: "asyncio.Task[Answer]",
) -> AsyncIterator[str]:
    def event(**fields: Any) -> str:
        return f"data: {json.dumps(head | {'object': 'chat.completion.chunk'} | fields)}\n\n"

    def delta(finish: str | None = None, **fields: Any) -> str:
        return event(choices=[{"index": 0, "delta": fields, "finish_reason": finish}])

    try:
        yield delta(role="assistant")
        while text is not None:
            yield delta(reasoning_content=text)
            text = await events.get()
        done = await work
        yield delta(content=done.text or "")
        if calls := _calls(done):
            yield delta(tool_calls=[{"index": n} | call for n, call in enumerate(calls)])
        yield delta(_finish(done), **_member(done))
        if chat.stream_options and chat.stream_options.include_usage:
            yield event(choices=[], **_usage(done))
        yield "data: [DONE]\n\n"
    except HTTPException as error:
        yield f"data: {json.dumps(_error(error))}\n\n"
    finally:
        work.cancel()


def _whole(done: Answer) -> dict[str, Any]:
    message: dict[str, Any] = {"content": done.text or "", "reasoning_content": done.transcript}
    message |= {"tool_calls": calls} if (calls := _calls(done)) else {}
    choice = {
        "message": {"role": "assistant"} | message | _member(done),
        "finish_reason": _finish(done),
    }
    return {"object": "chat.completion", "choices": [{"index": 0} | choice]} | _usage(done)


def _member(answer: Answer) -> dict[str, Any]:
    return {"member": answer.member} if answer.member else {}


def _finish(answer: Answer) -> str:
    return "tool_calls" if _calls(answer) else "length" if answer.truncated else "stop"


def _usage(answer: Answer) -> dict[str, Any]:
    counts = {"prompt_tokens": answer.prompt_tokens, "completion_tokens": answer.generated_tokens}
    return {"usage": counts | {"total_tokens": sum(counts.values())}}


def _error(error: HTTPException) -> dict[str, Any]:
    kind = "invalid_request_error" if error.status_code < 500 else "server_error"
    return {"error": {"message": error.detail, "type": kind, "param": None, "code": None}}


def _refusal(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    return JSONResponse(_error(error), error.status_code, error.headers)
