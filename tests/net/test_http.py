import asyncio
import gzip
import itertools
import logging
import threading
import time
import traceback
import tracemalloc
from email.utils import formatdate

import pytest
from yarl import URL

from coa_core.net import http
from coa_core.system.errors import Outage, UserError
from tests.servers import Response, serve

pytestmark = pytest.mark.usefixtures("waits")
GZIP = {"Content-Encoding": "gzip"}


def call(url, **options):
    limits = {"timeout_s": 30, "retries": 2, "max_bytes": 1000}
    return http.request("POST", url, **limits | options)


def test_sends_what_it_is_given_from_one_loop_after_another():
    with serve(Response(gzip.compress(b"fine"), headers=GZIP)) as server:
        for _ in range(2):
            sent = call(f"{server.url}/p?a=1", json=[1], params={"b": 2}, headers={"X-Y": "z"})
            assert asyncio.run(sent) == b"fine"
    seen = server.requests[1]
    assert (seen.path, seen.query, seen.json) == ("/p", {"a": "1", "b": "2"}, [1])
    assert seen.headers["X-Y"] == "z"


def test_calls_share_a_connection_which_ends_with_the_loop_and_carries_no_cookie():
    async def calls():
        for _ in range(5):
            await call(server.url.replace("127.0.0.1", "localhost"))
        return await http._client()

    with serve(Response(headers={"Set-Cookie": "a=b"})) as server:
        assert asyncio.run(calls()).closed
    assert len({request.client for request in server.requests}) == 1
    assert "Cookie" not in server.requests[-1].headers


async def test_calls_do_not_queue_behind_each_other():
    all_gather = threading.Barrier(120, timeout=20)
    with serve(lambda request: Response(all_gather.wait())) as server:
        replies = await asyncio.gather(*(call(server.url, retries=0) for _ in range(120)))
    assert sorted(map(int, replies)) == list(range(120))


async def test_transient_failures_are_retried_with_growing_waits(waits):
    with serve(Response(status=503), None, Response(status=429), Response(b"ok")) as server:
        assert await call(server.url, retries=3) == b"ok"
    assert len(waits) == 3
    assert waits == sorted(waits)


@pytest.mark.parametrize(
    ("header", "low", "high"),
    [("7", 7, 7), ("86400", 60, 60), ("soon", 0.2, 0.5), ("-3", 0.2, 0.5), ("nan", 0.2, 0.5)],
)
async def test_retry_after_is_honoured_within_bounds(waits, header, low, high):
    with serve(Response(status=429, headers={"Retry-After": header}), Response()) as server:
        await call(server.url)
    assert low <= waits[0] <= high


async def test_retry_after_may_be_a_date(waits, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1e9)
    later = {"retry-after": formatdate(1e9 + 40, usegmt=True)}
    with serve(Response(status=503, headers=later), Response()) as server:
        await call(server.url)
    assert waits == [40]


@pytest.mark.parametrize(("status", "tries"), [(500, 3), (400, 1), (401, 1), (404, 1)])
async def test_failure_carries_status_and_a_short_excerpt(status, tries):
    failure = Response("no\nluck " + "x" * 50_000, status)
    with serve(failure) as server, pytest.raises(Outage) as caught:
        await call(server.url)
    assert (caught.value.status, len(server.requests)) == (status, tries)
    assert caught.value.excerpt.startswith("no luck")
    assert len(str(caught.value)) < 500


async def test_redirects_are_not_followed():
    moved = Response(status=307, headers={"Location": "/elsewhere"})
    with serve(moved) as server, pytest.raises(Outage, match="307"):
        await call(server.url)
    assert len(server.requests) == 1


async def test_a_dripping_reply_runs_out_of_time():
    drip = (time.sleep(0.005) or b"." for _ in itertools.count())
    with serve(Response(drip)) as server, pytest.raises(Outage, match="took more than"):
        await call(server.url, timeout_s=0.05, retries=0)


@pytest.mark.parametrize(
    ("response", "message"),
    [
        (Response(b"x" * 1001), "1,000 bytes"),
        (Response(itertools.repeat(b"x" * 100)), "1,000 bytes"),
    ],
)
async def test_oversized_and_broken_bodies_are_refused_at_once(response, message):
    with serve(response) as server, pytest.raises(Outage, match=message):
        await call(server.url)
    assert len(server.requests) == 1


async def test_a_compressed_bomb_is_never_inflated():
    bomb = Response(gzip.compress(bytes(20_000_000)), headers=GZIP)
    with serve(Response(), bomb) as server:
        await call(server.url)
        tracemalloc.start()
        try:
            with pytest.raises(Outage, match="100,000 bytes"):
                await call(server.url, max_bytes=100_000)
            assert tracemalloc.get_traced_memory()[1] < 5_000_000
        finally:
            tracemalloc.stop()


@pytest.mark.parametrize("header", ["Bearer hush-header", "Bearer hush-header\n"])
async def test_secrets_stay_out_of_errors_and_logs(caplog, header):
    caplog.set_level(logging.INFO)
    with serve(lambda request: Response(f"{request.headers} {request.query}", 401)) as server:
        url = f"http://me:hush-password@127.0.0.1:{server.port}/?key=hush-query"
        with pytest.raises(Outage) as caught:
            await call(url, headers={"X-Key": header})
    assert "hush" not in "".join(traceback.format_exception(caught.value)) + caplog.text


async def test_the_proxy_of_the_environment_is_for_other_hosts_only(monkeypatch):
    with serve(Response(b"proxy")) as proxy, serve(Response(b"direct")) as server:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "inside.test")
        assert await call(server.url) == b"direct"
        assert await call("http://outside.test/") == b"proxy"
    hosts = ["outside.test", "inside.test", "localhost:8000", "[::1]"]
    chosen = [http.proxy_for(URL(f"http://{host}/")) for host in hosts]
    assert chosen == [URL(proxy.url), None, None, None]


def test_a_socks_proxy_is_refused_clearly(monkeypatch):
    monkeypatch.setenv("http_proxy", "socks5://proxy.test")
    monkeypatch.setenv("no_proxy", "inside.test")
    with pytest.raises(UserError, match="no_proxy"):
        http.proxy_for(URL("http://outside.test/"))
