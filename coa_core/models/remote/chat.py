"""A model behind an OpenAI-compatible chat endpoint."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from coa_core.models.remote import verdicts
from coa_core.models.remote.completion import Completion, ContentFiltered
from coa_core.models.remote.endpoint import Endpoint
from coa_core.models.remote.refusals import NoSchema, TooLong, diagnose
from coa_core.net import http
from coa_core.net.cache import Cache
from coa_core.net.service import read_key, route
from coa_core.system.progress import count_work
from coa_core.types import Message, Reply, Sampling

_log = logging.getLogger(__name__)
_MAX_BYTES = 32_000_000
_MAX_STOPS = 4  # OpenAI's limit


class RemoteChat:
    def __init__(self, endpoint: Endpoint, cache_dir: Path, key: str = "") -> None:
        self._endpoint = endpoint
        self._url = route(endpoint.url, "/chat/completions")
        self._name = f"{endpoint.model} at {endpoint.url}"
        key = read_key(endpoint.api_key_env, self._name) if endpoint.api_key_env else key
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}
        self._cache = Cache(cache_dir / "replies", Reply, endpoint.concurrency, _may_be_right)
        self._warnings: set[str] = set()
        self._answered = False
        self._takes_schema = "response_format" not in endpoint.extra_body

    async def reply(self, messages: Sequence[Message], settings: Sampling) -> Reply:
        settings = replace(settings, temperature=float(settings.temperature))  # one key for 0, 0.0
        endpoint = self._endpoint
        request: list[object] = [self._body(messages, settings), settings.cache_key]
        request += filter(None, [endpoint.revision])
        # An endpoint that has just been given a name still finds what it kept under its address.
        keys = [[where, *request] for where in (endpoint.name, self._url) if where]
        try:
            reply = await self._cache.get(keys[0], partial(self._ask, messages, settings), keys[1:])
        except TooLong:
            self._warn_once("refused a prompt as too long, so that run is cut. Raise its context.")
            return Reply("", prompt_tokens=0, generated_tokens=0, truncated=True)
        count_work(calls=1, tokens=reply.prompt_tokens + reply.generated_tokens)
        return reply

    def _body(self, messages: Sequence[Message], settings: Sampling) -> dict[str, Any]:
        endpoint = self._endpoint
        body: dict[str, Any] = {
            "model": endpoint.model,
            "messages": list(messages),
            endpoint.max_tokens_field: settings.max_tokens + endpoint.thinking_tokens,
            "temperature": settings.temperature,
            "seed": settings.seed,
        }
        # Servers look for stop strings inside the trace too.
        if settings.stop and not endpoint.thinking_tokens:
            body["stop"] = settings.stop[:_MAX_STOPS]
        return {k: v for k, v in (body | endpoint.extra_body).items() if v is not None}

    async def _ask(self, messages: Sequence[Message], settings: Sampling) -> Reply:
        if choices := settings.choices:
            room = max(settings.max_tokens, verdicts.tokens_needed(choices))
            settings = replace(settings, max_tokens=room, stop=())
        # Some servers refuse a stop string of white space, and others open every reply with one.
        sent = replace(settings, stop=tuple(filter(str.strip, settings.stop)))
        body = self._body(messages, sent)
        tries = [await self._choose(body, choices) if choices else await self._complete(body)]
        if "stop" in body and tries[0].stopped_while_thinking:
            tries.append(await self._complete(_without(body, "stop")))
        last = tries[-1]
        if last.usage_estimated:
            self._warn_once("reports no usage: counting 4 characters as a token.")
        if tries[0].thought and not self._endpoint.thinking_tokens:
            self._warn_once("thinks before it answers. Set `thinking_tokens` to give it room.")
        if choices:
            text = verdicts.read_choice(last.answer, choices)
            whole = bool(text)
        else:
            text, whole = settings.cut(last.answer), settings.stop_index(last.answer) is not None
        return Reply(
            text,
            prompt_tokens=sum(completion.prompt_tokens for completion in tries),
            generated_tokens=sum(completion.generated_tokens for completion in tries),
            truncated=last.out_of_tokens and not whole,
            cached_tokens=sum(completion.cached_tokens for completion in tries),
            reasoning=last.reasoning,
        )

    async def _choose(self, body: dict[str, Any], choices: Sequence[str]) -> Completion:
        body = _without(body, "response_format")
        if self._takes_schema:
            try:
                return await self._complete(body | verdicts.as_response_format(choices))
            except NoSchema:
                self._takes_schema = False
                self._warn_once("takes no JSON schema, so verdicts are asked for as tool calls.")
        return await self._complete(body | verdicts.as_tool_call(choices))

    async def _complete(self, body: dict[str, Any]) -> Completion:
        limit = body.get(self._endpoint.max_tokens_field)
        timeout_s = self._endpoint.timeout_for(limit if isinstance(limit, int) else 0)
        try:
            return await self._post(body, timeout_s)
        except TooLong:
            # vLLM and OpenAI also refuse a prompt that fits if the limit does not fit beside it.
            # Without a limit they use the room that is left.
            return await self._post(_without(body, self._endpoint.max_tokens_field), timeout_s)

    async def _post(self, body: dict[str, Any], timeout_s: float) -> Completion:
        try:
            attempt = partial(self._try, body, timeout_s)
            completion = await http.with_back_off(attempt, self._endpoint.retries)
        except http.HttpError as error:
            keyed = bool(self._headers)
            raise diagnose(error, self._endpoint, body, keyed, self._answered) from None
        self._answered = True
        return completion

    async def _try(self, body: dict[str, Any], timeout_s: float) -> Completion:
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
            got = Completion.parse(data, body["messages"], self._endpoint.thinking_tokens > 0)
        except ValueError as error:  # gateways report a provider's failure with HTTP 200
            again = not isinstance(error, ContentFiltered)
            raise http.HttpError(f"{self._name} sent {error}", transient=again) from None
        if not (got.has_content or got.out_of_tokens or (got.thought and "stop" in body)):
            raise http.HttpError(f"{self._name} sent a reply without content", transient=True)
        return got

    def _warn_once(self, warning: str) -> None:
        if warning not in self._warnings:
            self._warnings.add(warning)
            _log.warning("%s %s", self._name, warning)


def _may_be_right(reply: Reply) -> bool:
    """Version 0.2.0 kept `content: null`, and a reply cut at its opening newline, as empty text."""
    return bool(reply.text) or reply.truncated


def _without(body: dict[str, Any], field: str) -> dict[str, Any]:
    return {name: value for name, value in body.items() if name != field}
