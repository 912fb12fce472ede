"""HTTP with back-off and hard limits on time and size. No message or log holds a secret."""

import asyncio
import functools
import os
import random
import re
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from email.utils import mktime_tz, parsedate_tz
from functools import partial
from typing import Any, TypeVar

import aiohttp
import certifi
import tenacity
from aiohttp.helpers import get_env_proxy_for_url
from yarl import URL

from coa_core.system.errors import Outage, UserError
from coa_core.system.secrets import scrubbed

_T = TypeVar("_T")
_MAX_WAIT_S = 60.0
_BACK_OFF = tenacity.wait_exponential(0.5, max=_MAX_WAIT_S)
_QUOTA_FACTOR = 8  # Five waits then outlast a quota that is counted by the minute.
_ERROR_BYTES = 16_384
_EXCERPT_CHARS = 400
_jitter = random.SystemRandom()  # tenacity's own would draw from the seeded global generator
_sleep = asyncio.sleep
_IDLE_S = 4  # uvicorn, and so vLLM, drops a connection that has been idle for 5 s
_clients: dict[asyncio.AbstractEventLoop, tuple[aiohttp.ClientSession, object]] = {}


class HttpError(Outage):
    """A failed request. `status` is None unless the server answered with a failing one."""

    def __init__(
        self,
        message: str,
        status: int | None = None,
        excerpt: str = "",
        *,
        transient: bool = False,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(f"{message}: {excerpt}" if excerpt else message)
        self.status, self.excerpt, self.transient = status, excerpt, transient
        self.headers = headers or {}


async def request(
    method: str,
    url: str,
    *,
    json: object = None,
    params: Mapping[str, str | int] | None = None,
    headers: Mapping[str, str] | None = None,
    timeout_s: float,
    retries: int,
    max_bytes: int,
) -> bytes:
    """Returns the body of a 2xx reply from a server that the user named, or raises `HttpError`.

    `timeout_s` bounds each try, from look-up to last byte. A redirect is a failure, because
    following it would hand the key to another server.
    """
    try:
        target = URL(url).update_query(params or {})
    except ValueError:
        raise HttpError("the URL cannot be encoded") from None
    options = {"json": json, "proxy": proxy_for(target)}
    attempt = partial(send, method, target, headers or {}, timeout_s, max_bytes, **options)
    return (await with_back_off(attempt, retries))[0]


async def with_back_off(attempt: Callable[[], Awaitable[_T]], retries: int) -> _T:
    return await tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception(lambda e: isinstance(e, HttpError) and e.transient),
        stop=tenacity.stop_after_attempt(retries + 1),
        wait=_wait_s,
        sleep=_sleep,
        reraise=True,
    )(attempt)


async def send(
    method: str,
    url: URL,
    headers: Mapping[str, str],
    timeout_s: float,
    max_bytes: int,
    **options: Any,
) -> tuple[bytes, Mapping[str, str]]:
    """Tries once, with aiohttp `options`. Returns a 2xx body and headers, or raises `HttpError`."""
    where = f"{url.scheme}://{headers.get('Host', url.host_port_subcomponent)}{url.path}"
    client = await _client()
    try:
        async with (
            asyncio.timeout(timeout_s),
            client.request(method, url, headers=headers, allow_redirects=False, **options) as reply,
        ):
            if (status := reply.status) < 300:
                declared = reply.content_length or 0
                if declared > max_bytes or len(body := await _read(reply, max_bytes)) > max_bytes:
                    raise HttpError(f"{where} sent more than the limit of {max_bytes:,} bytes")
                return body, reply.headers
            body = b"" if status < 400 else await _read(reply, _ERROR_BYTES)
    except TimeoutError:
        raise HttpError(f"{where} took more than {timeout_s:g} s", transient=True) from None
    except (aiohttp.ClientError, OSError) as error:
        cause = redact(f"{type(error).__name__} {error}", url, headers)
        raise HttpError(f"{where} could not be reached ({cause})", transient=True) from None
    except ValueError:
        raise HttpError("the URL, a header or the body cannot be encoded") from None
    raise refusal(where, status, redact(body.decode(errors="replace"), url, headers), reply.headers)


def refusal(where: str, status: int, said: str, headers: Mapping[str, str]) -> HttpError:
    transient = status in (408, 425, 429) or (status >= 500 and status != 501)
    transient = (transient and "insufficient_quota" not in said) or (
        status == 402 and "Retry-After" in headers
    )
    message = f"{where} answered HTTP {status}"
    return HttpError(message, status, said, transient=transient, headers=headers)


def redact(text: str, url: URL, headers: Mapping[str, str]) -> str:
    """Shortens `text` to one line, and masks any of the request that a server echoed in it."""
    sent = [*url.query.values(), *re.findall("=([^&]*)", url.raw_query_string)]
    sent += [url.user or "", url.password or ""]
    for name, value in headers.items():
        if name not in ("Host", "Accept", "Connection", "User-Agent"):
            sent += value.split()
    for secret in sorted((part for part in sent if len(part) > 3), key=len, reverse=True):
        text = text.replace(secret, "***")
    return " ".join(re.sub(r"Basic \S+", "Basic ***", scrubbed(text)).split())[:_EXCERPT_CHARS]


def proxy_for(url: URL) -> URL | None:
    """Returns the proxy that the environment names, but never for a server on this machine."""
    if re.fullmatch(r"(.+\.)?localhost\.?|127(\.\d+){3}|0\.0\.0\.0|::1?", url.host or ""):
        return None
    try:
        proxy, login = get_env_proxy_for_url(url)
    except LookupError:
        return None
    if proxy.scheme not in ("http", "https"):
        raise UserError(f"Set {url.scheme}_proxy to an http:// URL, or add {url.host} to no_proxy.")
    return proxy.with_user(login.login).with_password(login.password) if login else proxy


class Throttle:
    """A concurrency limit that halves at a 429, and grows by one per round of successes."""

    def __init__(self, most: int) -> None:
        self._most, self.limit = most, float(most)
        self._running: set[asyncio.Future[None]] = set()
        self.successes = 0

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        while len(self._running) >= int(self.limit):
            await asyncio.wait(self._running, return_when=asyncio.FIRST_COMPLETED)
        self._running.add(done := asyncio.get_running_loop().create_future())
        before = self.limit
        try:
            yield
        except HttpError as error:
            if error.status == 429:  # Requests that fail together halve it once.
                self.limit = max(1, min(self.limit, before / 2))
            raise
        else:
            self.successes += 1
            self.limit = min(self._most, self.limit + 1 / self.limit)
        finally:
            self._running.remove(done)
            done.set_result(None)


async def _read(reply: aiohttp.ClientResponse, limit: int) -> bytes:
    """Reads the decoded body, and stops as soon as it passes `limit`."""
    body = bytearray()
    async for chunk in reply.content.iter_any():
        body += chunk
        if len(body) > limit:
            break
    return bytes(body)


def _wait_s(state: tenacity.RetryCallState) -> float:
    """Returns the back-off. Jitter keeps calls that failed together from retrying together."""
    error, asked = state.outcome and state.outcome.exception(), 0.0
    assert isinstance(error, HttpError)
    with suppress(ValueError, OverflowError):
        date = parsedate_tz(retry_after := error.headers.get("Retry-After", ""))
        asked = mktime_tz(date) - time.time() if date else float(retry_after)
    slower = _QUOTA_FACTOR if error.status == 429 and not retry_after else 1
    return min(max(slower * _BACK_OFF(state) * _jitter.uniform(0.5, 1), asked), _MAX_WAIT_S)


async def _client() -> aiohttp.ClientSession:
    if (loop := asyncio.get_running_loop()) not in _clients:
        lifetime = _lifetime(loop)
        _clients[loop] = await anext(lifetime), lifetime
    return _clients[loop][0]


async def _lifetime(loop: asyncio.AbstractEventLoop) -> AsyncIterator[aiohttp.ClientSession]:
    """Yields the loop's client, which is closed when `asyncio.run` closes this generator."""
    # Callers limit their own concurrency and time, so no request waits in the pool.
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_S, ssl=_tls())
    try:
        async with aiohttp.ClientSession(
            connector=connector,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
        ) as session:
            yield session
    finally:
        del _clients[loop]


@functools.cache
def _tls() -> ssl.SSLContext:
    """Trusts the authorities that SSL_CERT_FILE or SSL_CERT_DIR names, or else certifi's."""
    named = os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR")
    return ssl.create_default_context(cafile=None if named else certifi.where())
