"""The one HTTP client of an event loop, and the proxy that a request goes through."""

import asyncio
import functools
import ipaddress
import os
import ssl
import urllib.request
from collections.abc import AsyncIterator

import aiohttp
import certifi
from yarl import URL

from coa_core.system.errors import UserError

_IDLE_S = 4  # uvicorn, and so vLLM, drops a connection that has been idle for 5 s
_clients: dict[asyncio.AbstractEventLoop, tuple[aiohttp.ClientSession, object]] = {}


async def client() -> aiohttp.ClientSession:
    if (loop := asyncio.get_running_loop()) not in _clients:
        lifetime = _lifetime(loop)
        _clients[loop] = await anext(lifetime), lifetime
    return _clients[loop][0]


async def _lifetime(loop: asyncio.AbstractEventLoop) -> AsyncIterator[aiohttp.ClientSession]:
    """`asyncio.run` closes unfinished generators as it ends, and with this one the client."""
    # Callers limit their own concurrency and time, so no request waits in the pool.
    connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_S, ssl=_tls())
    try:
        async with aiohttp.ClientSession(
            connector=connector,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
            headers={"Accept-Encoding": "gzip"},
            auto_decompress=False,  # it would take a gzip stream that ends early for a whole one
        ) as session:
            yield session
    finally:
        del _clients[loop]


def proxy_for(url: URL) -> str | None:
    host = url.host or ""
    try:
        address = ipaddress.ip_address(host)
        local = address.is_loopback or address.is_unspecified
    except ValueError:
        local = f".{host}".rstrip(".").endswith(".localhost")
    if local or urllib.request.proxy_bypass(url.host_port_subcomponent or ""):
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or proxy.startswith(("http://", "https://")):
        return proxy
    if "://" in proxy:
        raise UserError(
            f"Only HTTP proxies work. Set {url.scheme}_proxy to one, or add {host} to no_proxy."
        )
    return f"http://{proxy}"


@functools.cache
def _tls() -> ssl.SSLContext:
    """Trusts the authorities that SSL_CERT_FILE or SSL_CERT_DIR names, or else certifi's."""
    named = os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR")
    return ssl.create_default_context(cafile=None if named else certifi.where())
