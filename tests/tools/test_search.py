import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from coa_core.system.errors import Outage, UserError
from coa_core.tools.retrieve import RetrieveSearch
from coa_core.tools.search import NOTHING_FOUND, LocalSearch, build_index, index_digest
from coa_core.types import Passage

PAGES = [
    Passage("Orlan Mill Works", "Orlan Mill Works was founded near Orlan Mills."),
    Passage("Ada Venn", "Ada Venn founded Orlan Mills, and ran Orlan Mills."),
    Passage("Orlan", "Orlando is its twin town."),
    Passage("Orlan Mills", "A maker of cloth in the valley,\nstarted by two sisters."),
    Passage("Żuław (film)", "A comedy."),
    Passage("The Who", "A band."),
    Passage("", "维斯克河很长"),
    *(Passage(f"Firm {n}", f"Firm {n} was founded long ago.") for n in range(20)),
]


@pytest.fixture(scope="module")
def search(tmp_path_factory):
    folder = tmp_path_factory.mktemp("index")
    assert build_index(PAGES * 2, folder) == len(PAGES)
    return LocalSearch(folder, top_k=3)


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("Orlan Mills", "Orlan Mills: A maker of cloth in the valley, started by two sisters."),
        ("Who founded Orlan Mills?", "Orlan Mills: A maker"),
        ("orlan mills's founder", "Orlan Mills: A maker"),
        ("Orlan Mill Works", "Orlan Mill Works was founded"),
        ("twin towns", "Orlan: Orlando is"),
        ("zulaw", "Żuław (film): A comedy."),
        ("the who", "The Who: A band."),
        ("斯克", "维斯克河很长"),
        ("what is the zeppelin", NOTHING_FOUND),
    ],
)
async def test_the_best_passage_comes_first(search, query, best):
    assert (await search(query)).startswith(best)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(0, 0x3500).map(chr) | st.sampled_from('"():*^~- ')).map("".join))
@example('title:"(a AND [* TO \\')
@example("\ud800\0")
@example("firm " * 100_000)
def test_any_text_is_a_query(search, text):
    assert 1 <= len(asyncio.run(search(text)).splitlines()) <= 3


async def test_ties_go_to_the_earlier_passage_and_a_rebuild_replaces(tmp_path):
    pages = [Passage("", f"river n{n}") for n in range(500)]
    for order in (pages, pages[::-1]):
        build_index(order, tmp_path)
        assert await LocalSearch(tmp_path, 2)("river") == f"{order[0].text}\n{order[1].text}"


async def test_ties_are_not_all_fetched_and_better_passages_keep_their_places(tmp_path):
    pages = [Passage("", f"river n{n}") for n in range(3000)] + [Passage("", "river river")]
    build_index(pages, tmp_path)
    search, fetched = LocalSearch(tmp_path, 3), []

    class Reversing:
        """Gives the last ties at first, as tantivy may after it has merged segments."""

        def search(self, query, limit, count):
            every = real.search(query, 5000, count=count).hits
            hits = (every if fetched else [every[0], *every[:0:-1]])[:limit]
            fetched.extend(hits)
            return SimpleNamespace(hits=hits)

        def __getattr__(self, name):
            return getattr(real, name)

    real, search._searcher = search._searcher, Reversing()
    assert await search("river") == "river river\nriver n0\nriver n1"
    assert len(fetched) < 100


def test_the_digest_of_an_index_follows_its_passages_alone(tmp_path):
    for name, text in (("a", "river"), ("b", "river"), ("c", "lake")):
        build_index([Passage("", text)], tmp_path / name)
    a, b, c = (index_digest(tmp_path / name) for name in "abc")
    assert a == b != c


async def test_an_empty_index_and_a_missing_one(tmp_path):
    with pytest.raises(UserError, match="no search index"):
        LocalSearch(tmp_path, 3)
    assert build_index([], tmp_path) == 0
    assert await LocalSearch(tmp_path, 3)("river") == NOTHING_FOUND


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            httpd.asked.append((self.path, json.loads(body)))
            self.send_response(httpd.status)
            self.end_headers()
            self.wfile.write(json.dumps(httpd.reply).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        httpd.asked, httpd.status = [], 200
        httpd.tool = RetrieveSearch(f"http://127.0.0.1:{httpd.server_port}", 2, timeout_s=10)
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield httpd
        httpd.shutdown()


@pytest.mark.parametrize(
    "hit",
    [
        {"document": {"id": "1", "contents": '"Vesk"\nA\nriver.'}, "score": 0.5},
        {"contents": "Vesk\nA river."},
        {"title": "Vesk", "text": "A river."},
        "Vesk\nA river.",
    ],
)
async def test_retrieve_reads_each_form_of_document(server, hit):
    server.reply = {"result": [[hit] * 3]}
    assert await server.tool(" the\nVesk ") == "Vesk: A river.\nVesk: A river."
    assert await server.tool(" ") == NOTHING_FOUND
    assert server.asked == [
        ("/retrieve", {"queries": ["the Vesk"], "topk": 2, "return_scores": True})
    ]


@pytest.mark.parametrize(
    ("status", "reply"),
    [
        (404, {}),
        (200, {"error": "busy"}),
        (200, {"result": [[{"id": 1}]]}),
        (200, {"result": ["x"]}),
    ],
)
async def test_a_failing_retrieve_server_is_an_outage(server, status, reply):
    server.status, server.reply = status, reply
    with pytest.raises(Outage):
        await server.tool("Vesk")


async def test_a_bare_title_finds_the_start_of_its_page_and_more_words_find_the_rest(tmp_path):
    start = Passage("Ida Holm (dancer)", "Ida Marie Holm (1902 to 1980) was a dancer from Korby.")
    later = Passage("Ida Holm (dancer)", "Holm retired. Ida Holm taught.")
    build_index([Passage("Korby", "A town."), start, later], tmp_path)
    search = LocalSearch(tmp_path, top_k=1)
    assert "1902" in await search("Ida Holm") and "taught" in await search("Ida Holm retired")
