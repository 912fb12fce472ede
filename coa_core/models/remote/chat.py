"""A model behind an OpenAI-compatible chat endpoint."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from yarl import URL

from coa_core.models.remote.completion import (
    Completion,
    ContentFiltered,
    ContextWatch,
    ReportedError,
)
from coa_core.models.remote.dialect import LIMITS, WAYS, Dialect, read_choice, tokens_needed
from coa_core.models.remote.endpoint import Endpoint
from coa_core.models.remote.refusals import NoRoom, RefusedField, TooLong, diagnose
from coa_core.net import http
from coa_core.net.cache import Cache
from coa_core.net.http import Throttle
from coa_core.net.service import read_key, route
from coa_core.system.errors import UserError
from coa_core.system.progress import count_work
from coa_core.system.secrets import resolved
from coa_core.types import Message, Reply, Sampling

log = logging.getLogger(__name__)
_MAX_BYTES = 32_000_000
_UNREADABLE_VERDICTS = 8  # Fewer unreadable verdicts than this may be chance.


class RemoteChat:
    def __init__(self, endpoint: Endpoint, cache_dir: Path, key: str = "") -> None:
        self._endpoint = endpoint
        self._url = route(endpoint.url, "/chat/completions")
        self._name = f"{endpoint.model} at {endpoint.url}"
        key = read_key(endpoint.api_key_env, self._name) if endpoint.api_key_env else key
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}
        self._sent = endpoint.model_copy(
            update={"extra_body": resolved(endpoint.extra_body, self._name)}
        )
        self._cache = Cache(cache_dir / "replies", Reply, endpoint.concurrency)
        self._throttle, self._context = Throttle(endpoint.concurrency), ContextWatch()
        self._dialect = Dialect(way=int("response_format" in endpoint.extra_body))
        self._warnings: set[str] = set()
        self._readable = Counter[bool]()

    async def reply(self, messages: Sequence[Message], settings: Sampling) -> Reply:
        settings = replace(settings, temperature=float(settings.temperature))  # one key for 0, 0.0
        endpoint = self._endpoint
        request: list[object] = [Dialect().body(endpoint, messages, settings), settings.cache_key]
        request += filter(None, [endpoint.revision])
        key, ask = [endpoint.name or self._url, *request], partial(self._ask, messages, settings)
        try:
            reply = await self._cache.get(key, ask, lambda got: settings.is_readable(got.text))
        except TooLong:
            self._warn_once("refused a prompt as too long, so that run is cut. Raise its context.")
            return Reply("", prompt_tokens=0, generated_tokens=0, truncated=True)
        count_work(calls=1, tokens=reply.prompt_tokens + reply.generated_tokens)
        if settings.choices:
            self._count_verdict(reply)
        return reply

    async def _ask(self, messages: Sequence[Message], settings: Sampling) -> Reply:
        """Retries in other dialects while that may help, and remembers the one that worked."""
        if choices := settings.choices:
            room = max(settings.max_tokens, tokens_needed(choices))
            settings = replace(settings, max_tokens=room, stop=())
        # Some servers refuse a stop string of white space, and others open every reply with one.
        sent = replace(settings, stop=tuple(filter(str.strip, settings.stop)))
        dialect, tries = self._dialect, list[Completion]()
        while True:
            dialect, last = await self._accepted(dialect, messages, sent)
            tries.append(last)
            if choices:
                whole = bool(text := read_choice(last.answer, choices))
            else:
                text = settings.cut(last.answer)
                whole = settings.stop_index(last.answer) is not None
            if whole or not (following := self._next_dialect(dialect, last, bool(choices))):
                break
            dialect = following
        if text:
            first_trace = last.thought and not dialect.room
            self._learn((first_trace and dialect.roomier()) or dialect)
        if last.usage_estimated:
            self._warn_once("reports no usage: counting 4 characters as a token.")
        elif self._context.is_cut(messages, last.prompt_tokens, remember=not choices):
            raise UserError(
                f"{self._name} read only {last.prompt_tokens:,} tokens of a longer prompt, and "
                "dropped the rest. Give the server a larger context, which for Ollama is "
                "OLLAMA_CONTEXT_LENGTH=16384."
            )
        return Reply(
            text,
            prompt_tokens=sum(completion.prompt_tokens for completion in tries),
            generated_tokens=sum(completion.generated_tokens for completion in tries),
            truncated=last.out_of_tokens and not whole,
            cached_tokens=sum(completion.cached_tokens for completion in tries),
            reasoning=last.reasoning,
        )

    def _next_dialect(self, dialect: Dialect, got: Completion, is_verdict: bool) -> Dialect | None:
        """Returns the next dialect if reasoning used up the reply or a verdict is unreadable."""
        if not self._endpoint.thinking_tokens:
            starved = got.out_of_tokens and not got.answer.strip()
            cramped = got.thought and (got.out_of_tokens or not got.answer) and not dialect.room
            if starved or cramped:
                return dialect.roomier()
        return dialect.another_way() if is_verdict else None

    async def _accepted(
        self, dialect: Dialect, messages: Sequence[Message], settings: Sampling
    ) -> tuple[Dialect, Completion]:
        """Returns the first dialect that the server accepts, and its completion."""
        while True:
            body = dialect.body(self._sent, messages, settings)
            if settings.choices:
                body.pop("response_format", None)
                body |= WAYS[dialect.way](messages, settings.choices)
            try:
                return dialect, await self._complete(body, dialect)
            except RefusedField as refusal:
                dialect = dialect.without(refusal.field)
            except http.HttpError as error:
                is_refusal = settings.choices and error.status in (400, 422, 500, 501)
                if not (is_refusal and (other := dialect.another_way())):
                    raise
                dialect = other

    async def _complete(self, body: dict[str, Any], dialect: Dialect) -> Completion:
        limit = next((body[name] for name in LIMITS if isinstance(body.get(name), int)), 0)
        thinks = bool(self._endpoint.thinking_tokens or dialect.room)
        post = partial(self._post, timeout_s=self._endpoint.timeout_for(limit), thinks=thinks)
        try:
            return await post(body)
        except NoRoom:
            return Completion.used_up(limit)
        except TooLong:
            # vLLM and OpenAI also refuse a prompt that fits if the limit does not fit beside it.
            # Without a limit they use the room that is left.
            return await post({name: value for name, value in body.items() if name not in LIMITS})

    async def _post(self, body: dict[str, Any], timeout_s: float, thinks: bool) -> Completion:
        """Posts with back-off, and keeps retrying a 429 while other requests succeed."""
        attempt = partial(self._try, body, timeout_s, thinks)
        while True:
            before = self._throttle.successes
            try:
                return await http.with_back_off(attempt, self._endpoint.retries)
            except http.HttpError as error:
                answered, keyed = self._throttle.successes, bool(self._headers)
                if not (error.status == 429 and answered > before and self._endpoint.retries):
                    raise diagnose(error, self._endpoint, body, keyed, answered > 0) from None

    async def _try(self, body: dict[str, Any], timeout_s: float, thinks: bool) -> Completion:
        async with self._throttle.slot():
            data = await http.request(
                "POST",
                self._url,
                json=body,
                headers=self._headers,
                timeout_s=timeout_s,
                retries=0,
                max_bytes=_MAX_BYTES,
            )
            try:
                got = Completion.parse(data, body["messages"], thinks)
            except ReportedError as error:  # Gateways report a provider's failure with HTTP 200.
                said = http.redact(error.said, URL(self._url), self._headers)
                raise http.refusal(self._name, error.status, said, {}) from None
            except ValueError as error:
                again = not isinstance(error, ContentFiltered)
                raise http.HttpError(f"{self._name} sent {error}", transient=again) from None
        if not (got.has_content or got.out_of_tokens or (got.thought and "stop" in body)):
            raise http.HttpError(f"{self._name} sent a reply without content", transient=True)
        return got

    def _learn(self, dialect: Dialect) -> None:
        if "temperature" in dialect.refused:
            self._warn_once("takes no temperature, so it samples at its own.")
        if dialect.room and not self._endpoint.thinking_tokens:
            self._warn_once("thinks before it answers, and gets more tokens for that.")
        self._dialect |= dialect

    def _count_verdict(self, reply: Reply) -> None:
        self._readable[bool(reply.text)] += 1
        if self._readable[False] >= max(_UNREADABLE_VERDICTS, self._readable[True] + 1):
            advice = "Raise its `thinking_tokens`" if reply.truncated else "Use another model"
            raise UserError(
                f"{self._name}: {self._readable[False]} of {self._readable.total()} verdicts could "
                f"not be read, whether asked for as JSON, a tool call or one word. {advice}."
            )

    def _warn_once(self, warning: str) -> None:
        if warning not in self._warnings:
            self._warnings.add(warning)
            log.warning("%s %s", self._name, warning)
