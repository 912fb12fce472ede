import asyncio
import traceback

import pytest
from pydantic import ValidationError

from coa_core.system.errors import Outage, UserError
from coa_core.system.store import Store
from coa_core.tools.web.search import WebSearch
from coa_core.tools.web.settings import WebSettings
from tests.servers import Response, serve

KEY = "hush-0123456789"
SERPER = Response(
    {
        "organic": [
            {
                "title": "Ada",
                "link": "https://a.test",
                "snippet": "Born\n1815 \ud83d",
                "date": "May",
            },
            {"title": "Bare", "link": "https://b.test"},
            {"title": "One too many", "link": "https://c.test"},
        ]
    }
)
HIT = {"title": "Ada", "url": "https://a.test", "content": "Born 1815", "publishedDate": None}
BLOCKED = [["google", "CAPTCHA"]]


@pytest.fixture
def search(tmp_path, monkeypatch, waits):
    monkeypatch.setenv("SERPER_API_KEY", KEY)
    return lambda server, **given: WebSearch(WebSettings(url=server.url, **given), tmp_path)


async def test_serper(search):
    with serve(SERPER) as server:
        shown = await search(server, results=2)(" who is\nAda ")
    assert shown == "1. Ada (May)\nhttps://a.test\nBorn 1815 \n\n2. Bare\nhttps://b.test"
    [sent] = server.requests
    assert (sent.method, sent.path, sent.json) == ("POST", "/search", {"q": "who is Ada", "num": 2})
    assert sent.headers["X-API-KEY"] == KEY


async def test_searxng_gets_no_commands_and_not_the_serper_key(search):
    with serve(Response({"results": [HIT], "unresponsive_engines": BLOCKED})) as server:
        shown = await search(server, provider="searxng")("!! Ada <3 site:a.test wow!")
    assert shown == "1. Ada\nhttps://a.test\nBorn 1815"
    [sent] = server.requests
    assert sent.query == {"q": "Ada 3 site:a.test wow!", "format": "json"}
    assert KEY not in str(sent.headers)


async def test_searxng_with_failing_engines_is_an_outage_and_not_cached(search):
    failing = Response({"results": [], "unresponsive_engines": BLOCKED})
    with serve(failing, failing, Response({"results": []})) as server:
        tool = search(server, provider="searxng", retries=1)
        with pytest.raises(Outage, match="CAPTCHA"):
            await tool("Ada")
        assert await tool("Ada") == "No results."


def test_a_rerun_repeats_from_the_cache_which_holds_no_key(search, tmp_path):
    with serve(SERPER, Response({"organic": []})) as server:
        first, again = (asyncio.run(search(server)("Ada")) for _ in range(2))
        assert first.startswith("1. Ada (May)") and again == first
        assert asyncio.run(search(server, results=1)("Ada")) == "No results."
    kept = Store(tmp_path / "web_search/cache.sqlite").values()
    assert [KEY.encode() in entry for entry in kept] == [False, False]


async def test_unusable_queries_are_observations(search):
    with serve(SERPER) as server:
        assert "empty" in await search(server)(" \n")
        assert "too long" in await search(server)("word " * 200)
    assert not server.requests


@pytest.mark.parametrize(
    "failure",
    [None, Response(status=503), Response("<p>"), Response([]), Response({"organic": [1]})],
)
async def test_a_failing_provider_is_an_outage(search, failure):
    with serve(failure) as server, pytest.raises(Outage):
        await search(server)("Ada")


@pytest.mark.parametrize(
    ("provider", "refusal", "advice"),
    [
        ("serper", Response(f"Unauthorized: {KEY}", 403), "rejected the key in SERPER_API_KEY"),
        ("serper", Response({"message": "Not enough credits"}, 400), "no credits"),
        ("searxng", Response("Forbidden", 403), "search.formats"),
        ("searxng", Response(status=401), "api_key_env"),
    ],
)
async def test_refusals_that_the_user_must_fix(search, provider, refusal, advice):
    with serve(refusal) as server, pytest.raises(UserError, match=advice) as caught:
        await search(server, provider=provider)("Ada")
    assert len(server.requests) == 1
    assert KEY not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("value", ["", "two\nlines"])
def test_a_missing_or_garbled_key_fails_before_any_work(search, monkeypatch, value):
    monkeypatch.setenv("OTHER_KEY", value)
    with serve(SERPER) as server, pytest.raises(UserError, match="OTHER_KEY"):
        search(server, api_key_env="OTHER_KEY")


@pytest.mark.parametrize(
    "given",
    [
        {"api_key_env": "sk-hush"},
        {"api_key_env": "hush0123abcd"},
        {"api_key_env": "HUSH0123456789ABCDEF"},
        {"api_key": "hush"},
        {"url": "https://me:hush@search.test"},
        {"url": "https://search.test/?key=hush"},
        {"url": "me:hush@search.test"},
        {"url": "https://me:hush/x@search.test"},
    ],
)
def test_secrets_in_params_are_refused_without_an_echo(given):
    with pytest.raises(UserError, match=next(iter(given))) as caught:
        WebSettings.model_validate(given)
    assert "hush" not in "".join(traceback.format_exception(caught.value)).lower()


@pytest.mark.parametrize(
    "given",
    [{"provider": "searxng"}, {"allow_hosts": ["http://a.test"]}, {"allow_hosts": ["*"]}],
)
def test_unusable_settings(given):
    with pytest.raises(ValidationError):
        WebSettings.model_validate(given)
