"""Downloads a URL that a model chose, if it leads to an address that may be reached.

Every hop is resolved once, all its addresses are checked, and the connection goes to one of those
very addresses, so a second DNS answer cannot change where it leads. For the same reason no proxy
is used: it would resolve the name again.
"""

import asyncio
import socket
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from yarl import URL

from coa_core.net import http
from coa_core.tools.web.settings import WebSettings

_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# These ranges are not public, but `is_global` accepts them in some or all versions of Python.
_SPECIAL = tuple(
    ip_network(network)
    for network in (
        "168.63.129.16/32",  # Azure's host agent
        "192.0.0.0/24",  # protocol assignments
        "192.88.99.0/24",  # 6to4 relays
        "224.0.0.0/4",  # multicast
        "2001::/23",  # protocol assignments, Teredo among them
        "2002::/16",  # 6to4, which embeds any IPv4 address
        "3fff::/20",  # documentation
    )
)
_MAX_REDIRECTS = 5
_HEADERS = {
    "User-Agent": "Mozilla/5.0 (compatible; coa-core)",
    "Accept": "text/html,application/xhtml+xml,text/plain;q=0.9,*/*;q=0.1",
    "Connection": "close",  # two names may share an address, and each must show its certificate
}


class Unreadable(Exception):
    """A page cannot be read. The message is for the model, and names no resolved address."""


async def fetch(url: str, settings: WebSettings) -> tuple[bytes, str]:
    """Returns the body and its Content-Type. Raises `Unreadable`."""
    try:
        return await http.with_back_off(partial(_follow, url, settings), settings.retries)
    except http.HttpError as error:
        if error.status:
            raise Unreadable(f"the server answered HTTP {error.status}") from None
        if error.transient:
            raise Unreadable("the server could not be reached, or was too slow") from None
        raise Unreadable(f"it is damaged or larger than {settings.max_bytes:,} bytes") from None
    except ValueError:
        raise Unreadable("it is not a valid URL") from None


def is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address):
        if address in _NAT64:  # how an IPv6-only network reaches IPv4 sites
            return is_public(IPv4Address(address.packed[-4:]))
        if address.scope_id or address not in _GLOBAL_UNICAST:
            return False
    return address.is_global and not any(address in network for network in _SPECIAL)


async def _follow(start: str, settings: WebSettings) -> tuple[bytes, str]:
    url = URL(start)
    try:
        async with asyncio.timeout(settings.timeout_s):
            for _ in range(_MAX_REDIRECTS + 1):
                try:
                    body, headers = await _get(url, settings)
                    return body, headers.get("Content-Type", "")
                except http.HttpError as error:
                    location = error.headers.get("Location")
                    if error.status not in (301, 302, 303, 307, 308) or not location:
                        raise
                    url = url.join(URL(location))
    except TimeoutError:
        raise http.HttpError("out of time", transient=True) from None
    raise Unreadable("it redirects too often")


async def _get(url: URL, settings: WebSettings) -> tuple[bytes, Mapping[str, str]]:
    async def at(address: IPv4Address | IPv6Address) -> tuple[bytes, Mapping[str, str]]:
        return await http.send(
            "GET",
            url.with_host(str(address)),
            _HEADERS | {"Host": url.host_port_subcomponent or ""},
            settings.timeout_s,
            settings.max_bytes,
            server_hostname=url.raw_host if url.scheme == "https" else None,  # for the certificate
        )

    *others, last = await _checked_addresses(url, settings.allow_hosts)
    for address in others:
        try:
            return await at(address)
        except http.HttpError as error:
            if error.status or not error.transient:
                raise
    return await at(last)


async def _checked_addresses(
    url: URL, allow_hosts: Collection[str]
) -> list[IPv4Address | IPv6Address]:
    if url.scheme not in ("http", "https") or "@" in url.raw_authority:
        raise Unreadable("only http and https URLs without a login are allowed")
    host, port = url.raw_host, url.port
    if not host or not port:
        raise ValueError("no such host or port")
    addresses = await _addresses(host)
    name = f"[{host}]" if ":" in host else host.removesuffix(".")
    allowed = name in allow_hosts or f"{name}:{port}" in allow_hosts
    if not allowed and not all(map(is_public, addresses)):
        raise Unreadable("it leads to an address outside the public internet")
    return addresses


async def _addresses(host: str) -> list[IPv4Address | IPv6Address]:
    with suppress(ValueError):
        return [ip_address(host)]
    with suppress(OSError):
        return [IPv4Address(socket.inet_aton(host))]  # 2130706433, 0x7f.1, 127.1
    try:
        found = dict.fromkeys(map(ip_address, await _resolve(host)))
    except OSError as error:
        if error.errno == socket.EAI_AGAIN:
            raise http.HttpError("the name server failed", transient=True) from None
        raise Unreadable("there is no such host") from None
    # A broken IPv6 route tends to hang, which would use up the time limit.
    return sorted(found, key=lambda address: address.version)


async def _resolve(host: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return [str(address[0]) for *_, address in found]
