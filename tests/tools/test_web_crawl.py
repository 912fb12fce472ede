import asyncio
import gzip
import itertools
import socket
import ssl
import time

import pytest
import trustme

from coa_core.net import http
from coa_core.system.errors import Outage
from coa_core.tools.web import fetch
from coa_core.tools.web.crawl import CrawlPage, extract
from coa_core.tools.web.settings import WebSettings
from coa_core.types import Reply
from tests.servers import Response, serve

STORY = "The café on the harbour of Velm opened in 1902 and has served sailors ever since. " * 4
HTML = f"""<html><head><title>Velm</title><script>track()</script></head><body>
<nav><a href="/">Home</a> <a href="/shop">Shop</a></nav><article><p>{STORY}</p></article>
<footer>Cookie policy</footer></body></html>"""
TEXT = f"Velm\n{STORY.strip()}"
PLAIN = {"Content-Type": "text/plain"}


@pytest.fixture
def crawl(tmp_path, monkeypatch, waits):
    async def resolve(host):
        if host not in ("site.test", "other.test"):
            raise socket.gaierror(socket.EAI_NONAME, "unknown")
        return ["127.0.0.1"]

    def build(summariser=None, **given):
        return CrawlPage(
            WebSettings(**{"allow_hosts": ["site.test"]} | given), tmp_path, summariser
        )

    monkeypatch.setattr(fetch, "_resolve", resolve)
    return build


def at(server, path="/"):
    return f"http://site.test:{server.port}{path}"


class Summariser:
    def __init__(self, *replies):
        self.replies, self.prompts, self.tasks = list(replies), [], set()

    async def reply(self, messages, settings):
        self.prompts.append(messages[-1]["content"])
        self.tasks.add(asyncio.current_task())
        if not self.replies:
            raise Outage("down")
        return Reply(self.replies.pop(0), 1, 1, False)


async def test_reads_each_url_once_and_in_order(crawl):
    pages = {
        "/a": Response(status=301, headers={"Location": "story"}),
        "/story": Response(HTML),
        "/gone": Response(status=404),
    }
    with serve(lambda request: pages[request.path]) as server:
        a, gone = at(server, "/a"), at(server, "/gone")
        shown = await crawl()(f" {gone} | <{a}> | {a}#top |")
    assert shown == f"Could not read {gone}: the server answered HTTP 404.\n\n{a}\n{TEXT}"
    assert len(server.requests) == 3


async def test_loopback_is_reached_only_with_permission(crawl):
    with serve(Response(HTML)) as inner:
        detour = Response(status=302, headers={"Location": inner.url})
        with serve(detour) as outer:
            for url in (inner.url, f"http://other.test:{inner.port}", at(outer)):
                assert "outside the public internet" in await crawl()(url)
        assert not inner.requests
        assert TEXT in await crawl(allow_hosts=[f"127.0.0.1:{inner.port}"])(inner.url)
        assert TEXT not in await crawl()(inner.url)


async def test_the_certificate_must_match_the_name_in_the_url(crawl, monkeypatch):
    authority = trustme.CA()
    theirs, ours = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority.issue_cert("site.test").configure_cert(theirs)
    authority.configure_trust(ours)
    monkeypatch.setattr(http, "_tls", lambda: ours)
    tool = crawl(allow_hosts=["site.test", "other.test"], retries=0)
    with serve(Response(HTML), tls=theirs) as server:
        assert TEXT in await tool(f"site.test:{server.port}")
        assert "Could not read" in await tool(f"other.test:{server.port}")
    assert len(server.requests) == 1


async def test_no_proxy_is_used(crawl, monkeypatch):
    with serve(Response(b"proxy")) as proxy, serve(Response(HTML)) as server:
        monkeypatch.setenv("http_proxy", proxy.url)
        assert TEXT in await crawl()(at(server))


def test_pages_are_cached_and_failures_are_not(crawl):
    with serve(Response(status=503), Response(HTML), Response("<p>Changed</p>")) as server:
        tool = crawl(retries=0)
        shown = [asyncio.run(each(at(server))) for each in (tool, tool, crawl())]
    assert [TEXT in text for text in shown] == [False, True, True]


@pytest.mark.parametrize(
    ("response", "reason"),
    [
        (None, "could not be reached"),
        (Response(itertools.repeat(b"x" * 1000)), "larger than 5,000 bytes"),
        (Response(gzip.compress(bytes(10**6)), headers={"Content-Encoding": "gzip"}), "larger"),
        (Response(b"%PDF-1.7", headers={"Content-Type": "application/pdf"}), "application/pdf"),
        (Response(b"\x89PNG\0\0"), "not a text page"),
        (Response("<html><body><script>app()</script></body></html>"), "no text"),
        (Response(""), "no text"),
    ],
)
async def test_a_dead_page_is_an_observation(crawl, response, reason):
    with serve(response) as server:
        assert reason in await crawl(max_bytes=5000)(at(server))


async def test_a_slow_page_is_an_observation(crawl):
    with serve(Response(time.sleep(0.005) or b"." for _ in itertools.count())) as server:
        assert "too slow" in await crawl(timeout_s=0.05, retries=0)(at(server))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (" | ", "No URL"),
        ("|".join(f"{n}.test" for n in range(6)), "at most 5"),
        ("nowhere.test", "no such host"),
        ("the page about Velm", "Could not read"),
        ("javascript:alert(1)", "only http and https"),
        ("http://", "not a valid URL"),
        ("http://[nowhere", "Could not read"),
        ("http://nowhere.test:99999", "not a valid URL"),
        ("http://no\0where.test", "not a valid URL"),
        ("http://xn--.test/", "Could not read"),
    ],
)
async def test_a_bad_url_is_an_observation(crawl, text, reason):
    assert reason in await crawl()(text)


async def test_summaries_are_asked_for_in_order_by_the_callers_own_task(crawl):
    summariser = Summariser("Short.", "")
    with serve(lambda request: Response(request.path * 9, headers=PLAIN)) as server:
        a, b = at(server, "/a"), at(server, "/b")
        shown = await crawl(summariser)(f"{a}|{b}")
        with pytest.raises(Outage):
            await crawl(summariser)(a)
    assert shown == f"{a}\nShort.\n\n{b}\n{'/b' * 9}"
    assert "/a" * 9 in summariser.prompts[0]
    assert summariser.tasks == {asyncio.current_task()}


async def test_a_long_page_is_cut_and_says_so(crawl):
    with serve(Response("ab" * 99, headers=PLAIN)) as server:
        shown = await crawl(page_chars=4)(at(server))
    assert shown == f"{at(server)}\nabab\n[Only the first 4 characters were read.]"


@pytest.mark.parametrize(
    ("body", "content_type"),
    [
        (HTML.encode("cp1252"), "text/html; charset=ISO-8859-1"),
        (HTML.replace("<head>", '<head><meta charset="cp850">').encode("cp850"), "text/html"),
        (HTML.encode("utf-16"), "text/html"),
        (HTML.encode(), "text/html; charset=latin-1"),
        (HTML.encode("utf-8-sig"), ""),
        (f'<?xml version="1.0" encoding="utf-8"?>{HTML}'.encode(), "application/xhtml+xml"),
    ],
    ids=["header", "meta", "utf-16", "misnamed", "untyped", "xhtml"],
)
def test_encodings(body, content_type):
    assert extract(body, content_type) == TEXT


def test_a_fragment_of_html_is_a_page():
    assert extract(b"<p>Opened in 1902.</p>", "text/html") == "Opened in 1902."
