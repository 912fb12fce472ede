"""HTTP with back-off and hard limits on time and size. No message or log holds a secret.

Every try has a connection of its own, so nothing outlives an event loop and hundreds of calls
never queue in a pool. Only the transport of httpx is used: its client logs whole URLs, and
decompresses without a limit.
"""

import asyncio
import base64
import functools
import ipaddress
import random
import re
import ssl
import time
import urllib.request
import zlib
from collections.abc import Awaitable, Callable, Mapping
from contextlib import aclosing, suppress
from email.utils import mktime_tz, parsedate_tz
from typing import TypeVar

import httpx

from coa_core.system.errors import Outage, UserError

_T = TypeVar("_T")
_FIRST_WAIT_S = 0.5
_LONGEST_WAIT_S = 60.0
_ERROR_BYTES = 16_384
_EXCERPT_CHARS = 400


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
        self.status = status
        self.excerpt = excerpt
        self.transient = transient
        self.headers = httpx.Headers(headers)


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
    """The body of a 2xx reply from a server that the user named, or `HttpError`.

    `timeout_s` bounds each try, from look-up to last byte. A redirect is a failure, because
    following it would hand the key to another server.
    """
    try:
        target = httpx.URL(url).copy_merge_params(params) if params else httpx.URL(url)
        outgoing = httpx.Request(method, target, json=json, headers=headers)
    except (httpx.InvalidURL, UnicodeError):
        raise HttpError("the URL, a header or the body cannot be encoded") from None
    if target.userinfo:
        login = base64.b64encode(f"{target.username}:{target.password}".encode()).decode()
        outgoing.headers.setdefault("Authorization", f"Basic {login}")
    attempt = functools.partial(send, outgoing, timeout_s, max_bytes, _proxy(target))
    return (await with_back_off(attempt, retries))[0]


async def with_back_off(attempt: Callable[[], Awaitable[_T]], retries: int) -> _T:
    for failures in range(retries):
        try:
            return await attempt()
        except HttpError as error:
            if not error.transient:
                raise
            wait_s = _wait_s(failures, error.headers.get("Retry-After", ""))
        await _sleep(wait_s)
    return await attempt()


async def send(
    outgoing: httpx.Request, timeout_s: float, max_bytes: int, proxy: str | None = None
) -> tuple[bytes, httpx.Headers]:
    """One try: the body and headers of a 2xx reply, or `HttpError`."""
    outgoing.headers["Accept-Encoding"] = "gzip"
    where = f"{outgoing.url.scheme}://{outgoing.headers.get('Host', '')}{outgoing.url.path}"
    try:
        async with (
            asyncio.timeout(timeout_s),
            httpx.AsyncHTTPTransport(verify=_tls(), proxy=proxy) as transport,
            aclosing(await transport.handle_async_request(outgoing)) as reply,
        ):
            if reply.is_success:
                declared = int(reply.headers.get("Content-Length", 0))
                if declared > max_bytes or len(body := await _read(reply, max_bytes)) > max_bytes:
                    raise HttpError(f"{where} sent more than the limit of {max_bytes:,} bytes")
                return body, reply.headers
            body = b"" if reply.has_redirect_location else await _read(reply, _ERROR_BYTES)
    except TimeoutError:
        raise HttpError(f"{where} took more than {timeout_s:g} s", transient=True) from None
    except zlib.error:
        raise HttpError(f"{where} sent a body that cannot be decompressed") from None
    except (httpx.TransportError, OSError) as error:
        cause = _redact(f"{type(error).__name__} {error}", outgoing)
        raise HttpError(f"{where} could not be reached ({cause})", transient=True) from None
    status = reply.status_code
    raise HttpError(
        f"{where} answered HTTP {status}",
        status,
        _redact(body.decode(errors="replace"), outgoing),
        transient=status in (408, 425, 429) or (status >= 500 and status != 501),
        headers=reply.headers,
    )


async def _read(reply: httpx.Response, limit: int) -> bytes:
    """The decoded body, abandoned as soon as it passes `limit`."""
    encoding = reply.headers.get("Content-Encoding", "").lower()
    if encoding in ("br", "zstd") or "," in encoding:
        raise zlib.error("an encoding that was not asked for")
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32) if re.search("gzip|defl", encoding) else None
    body = bytearray()
    async for chunk in reply.aiter_raw():
        body += inflater.decompress(chunk, limit + 1 - len(body)) if inflater else chunk
        if len(body) > limit or (inflater and inflater.eof):
            return bytes(body)
    if inflater and reply.is_success:
        raise zlib.error("the stream ends early")
    return bytes(body)


def _wait_s(failures: int, retry_after: str) -> float:
    asked = 0.0
    with suppress(ValueError, OverflowError):
        date = parsedate_tz(retry_after)
        asked = mktime_tz(date) - time.time() if date else float(retry_after)
    # Jitter keeps calls that failed together from coming back together.
    own = _FIRST_WAIT_S * 2 ** min(failures, 10) * _jitter.uniform(0.5, 1)
    return min(max(own, asked), _LONGEST_WAIT_S)


def _redact(text: str, outgoing: httpx.Request) -> str:
    """A short line from `text`, without whatever of the request a server may have echoed."""
    url = outgoing.url
    sent = [url.username, url.password, *(value for _, value in url.params.multi_items())]
    sent += re.findall("=([^&]*)", url.query.decode())
    for name, value in outgoing.headers.items():
        if not name.startswith(("host", "content-", "accept", "user-agent")):
            sent += value.split()
    for secret in sorted((part for part in sent if len(part) > 3), key=len, reverse=True):
        text = text.replace(secret, "***")
    return " ".join(text.split())[:_EXCERPT_CHARS]


def _proxy(url: httpx.URL) -> str | None:
    try:
        address = ipaddress.ip_address(url.host)
        local = address.is_loopback or address.is_unspecified
    except ValueError:
        local = f".{url.host}".rstrip(".").endswith(".localhost")
    if local or urllib.request.proxy_bypass(url.netloc.decode()):
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or proxy.startswith(("http://", "https://")):
        return proxy
    if "://" in proxy:
        raise UserError(
            f"Only HTTP proxies work. Set {url.scheme}_proxy to one, or add {url.host} to no_proxy."
        )
    return f"http://{proxy}"


@functools.cache
def _tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()


_jitter = random.SystemRandom()  # leaves the seeded global generator alone
_sleep = asyncio.sleep
