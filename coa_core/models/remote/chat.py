"""A model behind an OpenAI-compatible chat endpoint."""

import logging
import re
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, JsonValue, NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from coa_core.models.remote.completion import Completion
from coa_core.net import http
from coa_core.net.cache import Cache
from coa_core.net.service import Service, read_key, route
from coa_core.system.errors import Outage, UserError
from coa_core.types import Message, Reply, Sampling

_log = logging.getLogger(__name__)
_MAX_BYTES = 32_000_000
_MAX_STOPS = 4  # OpenAI's limit
# The protocol has no codes for these, so they are told by the wording of common servers.
_TOO_LONG = re.compile(
    r"context[ _](length|size|window|limit)|maximum model length|max_model_len"
    r"|(prompt|input) is too long|input token count|`inputs` tokens|reduce the length",
    re.I,
)
_BAD_KEY = re.compile(r"api[ _-]?key", re.I)
_BAD_MODEL = re.compile(
    r"(invalid|unknown|no such|not a valid) model|model.{0,100}(not[ _]found|not exist)", re.I
)
_BAD_FIELD = re.compile(
    r"unsupported[ _](param|value)|unrecognized request|unknown (name|field|param)"
    r"|extra_forbidden|max_(completion_)?tokens",
    re.I,
)


class Endpoint(Service):
    url: str
    """The base, such as http://127.0.0.1:8000/v1."""
    model: str = Field(min_length=1)
    """The name that the server knows."""
    revision: str = ""
    """Change it when the server has new weights, so that no cached reply is used."""
    concurrency: PositiveInt = 16
    """Requests at once."""
    retries: NonNegativeInt = 5
    """After a passing failure. Waits double and honour `Retry-After`, up to 60 s each."""
    timeout_s: PositiveFloat = 300.0
    """For one try, to its last byte."""
    thinking_tokens: NonNegativeInt = 0
    """Added to every token limit. Above 0 marks a reasoning model."""
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    """The name under which the limit is sent."""
    extra_body: dict[str, JsonValue] = Field(default={})
    """Laid over every request; `null` removes a field. It is logged, so put no key here."""

    @field_validator("extra_body")
    @classmethod
    def _keeps_the_protocol(cls, body: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if fixed := sorted(body.keys() & {"model", "messages", "stream", "n"}):
            raise ValueError(f"cannot set {', '.join(fixed)}")
        return body

    def __hash__(self) -> int:
        return hash((self.url, self.model))


class _TooLong(Exception):
    pass


class RemoteChat:
    def __init__(self, endpoint: Endpoint, cache_dir: Path, key: str = "") -> None:
        self._endpoint = endpoint
        self._url = route(endpoint.url, "/chat/completions")
        self._name = f"{endpoint.model} at {endpoint.url}"
        key = read_key(endpoint.api_key_env, self._name) if endpoint.api_key_env else key
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}
        self._cache = Cache(cache_dir / "replies", Reply, endpoint.concurrency)
        self._warnings: set[str] = set()

    async def reply(self, messages: Sequence[Message], settings: Sampling) -> Reply:
        settings = replace(settings, temperature=float(settings.temperature))  # one key for 0, 0.0
        body = self._body(messages, settings)
        key = [self._url, body, asdict(settings), *filter(None, [self._endpoint.revision])]
        try:
            return await self._cache.get(key, partial(self._ask, body, settings.stop))
        except _TooLong:
            return Reply("", prompt_tokens=0, generated_tokens=0, truncated=True)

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

    async def _ask(self, body: dict[str, Any], stop: Sequence[str]) -> Reply:
        tries = [await self._complete(body)]
        if "stop" in body and tries[0].stopped_while_thinking:
            tries.append(await self._complete(_without(body, "stop")))
        if tries[-1].usage_estimated:
            self._warn_once("reports no usage: counting 4 characters as a token.")
        if tries[0].thought and not self._endpoint.thinking_tokens:
            self._warn_once("thinks before it answers. Set `thinking_tokens` to give it room.")
        text = tries[-1].answer
        cut = min((at for string in stop if (at := text.find(string)) >= 0), default=None)
        return Reply(
            text[:cut],
            prompt_tokens=sum(completion.prompt_tokens for completion in tries),
            generated_tokens=sum(completion.generated_tokens for completion in tries),
            truncated=tries[-1].out_of_tokens and cut is None,
            cached_tokens=sum(completion.cached_tokens for completion in tries),
        )

    async def _complete(self, body: dict[str, Any]) -> Completion:
        try:
            return await self._post(body)
        except _TooLong:
            # vLLM and OpenAI also refuse a prompt that fits if the limit does not fit beside it.
            # Without a limit they use the room that is left.
            return await self._post(_without(body, self._endpoint.max_tokens_field))

    async def _post(self, body: dict[str, Any]) -> Completion:
        async def attempt() -> Completion:
            data = await http.request(
                "POST",
                self._url,
                json=body,
                headers=self._headers,
                timeout_s=self._endpoint.timeout_s,
                retries=0,
                max_bytes=_MAX_BYTES,
            )
            try:
                return Completion.parse(data, body["messages"], self._endpoint.thinking_tokens > 0)
            except ValueError as error:  # gateways report a provider's failure with HTTP 200
                raise http.HttpError(f"{self._name} sent {error}", transient=True) from None

        try:
            return await http.with_back_off(attempt, self._endpoint.retries)
        except http.HttpError as error:
            raise self._diagnose(error) from None

    def _warn_once(self, warning: str) -> None:
        if warning not in self._warnings:
            self._warnings.add(warning)
            _log.warning("%s %s", self._name, warning)

    def _diagnose(self, error: http.HttpError) -> UserError | Outage | _TooLong:
        status, said = error.status, error.excerpt
        refused = status in (400, 422)
        if status == 413 or (refused and _TOO_LONG.search(said)):
            return _TooLong()
        if status == 403 and re.search("moderation|flagged", said):  # of this one prompt
            return error
        if status in (401, 403) or (refused and _BAD_KEY.search(said)):
            # The server's words are left out: some quote a part of the key.
            if variable := self._endpoint.api_key_env:
                advice = f"rejected the key in {variable}. Set it to a key that may use this model."
            elif self._headers:
                advice = "rejected the key in the model list."
            else:
                advice = "wants a key. Name the variable that holds it in `api_key_env`."
        elif status == 402 or "insufficient_quota" in said:
            advice = "has no credit left for this key. Add some, and rerun."
        elif status in (301, 302, 307, 308, 404, 405) or (refused and _BAD_MODEL.search(said)):
            advice = f"was not found. Check `model`, and `url` (most end in /v1). {error}"
        elif refused and _BAD_FIELD.search(said):
            advice = f"refused a field. Set `max_tokens_field` or `extra_body` to suit. {error}"
        else:
            return error
        return UserError(f"{self._name} {advice}")


def _without(body: dict[str, Any], field: str) -> dict[str, Any]:
    return {name: value for name, value in body.items() if name != field}
