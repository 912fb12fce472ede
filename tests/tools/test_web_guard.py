"""The resolver and the transport are fakes here, so even a broken guard opens no socket."""

from ipaddress import ip_address
from types import SimpleNamespace

import pytest

from coa_core.net import http
from coa_core.tools.web import fetch
from coa_core.tools.web.fetch import is_public
from coa_core.tools.web.settings import WebSettings

PUBLIC, PUBLIC_V6 = "93.184.216.34", "2606:2800:220:1::1"
INTERNAL = """
    0.0.0.0 127.0.0.1 127.9.9.9 10.0.0.1 172.16.0.1 192.168.1.1 169.254.169.254 100.100.100.200
    168.63.129.16 192.0.0.192 192.0.2.1 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255
    :: ::1 fe80::1 fd00::1 fec0::1 ff02::1 ff0e::1 2001:db8::1 2001::1 2002:7f00:1::
    ::ffff:127.0.0.1 ::ffff:a00:1 ::127.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 2606:2800::1%eth0
"""


@pytest.fixture
def net(monkeypatch):
    net = SimpleNamespace(names={}, redirects={}, down=set(), sent=[])

    async def resolve(host):
        return net.names[host].pop(0)

    async def send(method, url, headers, timeout_s, max_bytes, server_hostname):
        net.sent.append(request := SimpleNamespace(url=url, headers=headers))
        if request.url.host in net.down:
            raise http.HttpError("down", transient=True)
        if location := net.redirects.get(request.url.path):
            raise http.HttpError("moved", 302, headers={"Location": location})
        return b"page", {}

    monkeypatch.setattr(fetch, "_resolve", resolve)
    monkeypatch.setattr(http, "send", send)
    return net


async def get(url, *allow_hosts):
    return (await fetch.fetch(url, WebSettings(retries=0, allow_hosts=allow_hosts)))[0]


def test_address_classes():
    assert [text for text in INTERNAL.split() if is_public(ip_address(text))] == []
    assert all(is_public(ip_address(text)) for text in (PUBLIC, PUBLIC_V6, f"64:ff9b::{PUBLIC}"))


@pytest.mark.parametrize(
    "url",
    [
        *(f"http://{host}/" for host in ("127.0.0.1", "2130706433", "0x7f.1", "127.1", "0")),
        *(f"http://{host}/" for host in ("0177.0.0.1", "[::1]", "[::ffff:10.0.0.1]", "10.1")),
        "http://inside.test/",
        "http://mixed.test/",
        f"http://{PUBLIC}@10.0.0.1/",
        f"http://me:pw@{PUBLIC}/",
        f"ftp://{PUBLIC}/",
        "file:///some/file",
    ],
)
@pytest.mark.parametrize("redirected", [False, True])
async def test_refused_before_anything_is_sent_to_it(net, url, redirected):
    net.names = {"inside.test": [["10.0.0.1"]], "mixed.test": [[PUBLIC, "::1"]]}
    net.redirects = {"/go": url}
    with pytest.raises(fetch.Unreadable):
        await get(f"http://{PUBLIC}/go" if redirected else url)
    assert [request.url.path for request in net.sent] == ["/go"] * redirected


async def test_connects_to_the_address_that_was_checked(net):
    net.names = {"flip.test": [[PUBLIC], ["127.0.0.1"]]}
    net.redirects = {"/go": "/again"}
    with pytest.raises(fetch.Unreadable, match="outside the public internet"):
        await get("https://flip.test:8443/go?a=1")
    [sent] = net.sent
    assert str(sent.url) == f"https://{PUBLIC}:8443/go?a=1"
    assert sent.headers["Host"] == "flip.test:8443"


async def test_tries_the_other_addresses_of_a_host(net):
    net.names, net.down = {"dual.test": [[PUBLIC_V6, PUBLIC]]}, {PUBLIC}
    assert await get("http://dual.test/") == b"page"
    assert [request.url.host for request in net.sent] == [PUBLIC, PUBLIC_V6]


@pytest.mark.parametrize(
    ("allowed", "inside", "outside"),
    [
        ("Wiki.test", "http://WIKI.test:81/", "http://a.wiki.test/"),
        ("wiki.test:443", "https://wiki.test/", "http://wiki.test/"),
        ("[fd00::5]", "http://[fd00::5]/", "http://[fd00::6]/"),
    ],
)
async def test_permission_covers_that_host_alone(net, allowed, inside, outside):
    net.names = {"wiki.test": [["10.0.0.1"]] * 3, "a.wiki.test": [["10.0.0.1"]]}
    net.redirects = {"/go": outside}
    assert await get(inside, allowed) == b"page"
    with pytest.raises(fetch.Unreadable, match="outside the public internet"):
        await get(f"{inside}go", allowed)


async def test_redirects_are_bounded(net):
    net.redirects = {"/go": "/go"}
    with pytest.raises(fetch.Unreadable, match="too often"):
        await get(f"http://{PUBLIC}/go")
    assert len(net.sent) == 6
