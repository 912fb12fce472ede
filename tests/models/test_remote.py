import asyncio
import json
import subprocess
import sys
import traceback
from dataclasses import replace

import pytest
from pydantic import TypeAdapter, ValidationError

from coa_core.models.remote.chat import Endpoint, RemoteChat
from coa_core.models.remote.completion import Completion
from coa_core.net import http
from coa_core.system.errors import Outage, UserError
from coa_core.types import Reply, Sampling
from tests.servers import Response, serve

KEY = "hush-0123456789"
ASK = [{"role": "user", "content": "2 + 2?"}]
SAMPLING = Sampling(20, temperature=0.5, stop=("END",), seed=7)
USAGE = {"prompt_tokens": 11, "completion_tokens": 5}
TOO_LONG = Response({"error": {"message": "This model's maximum context length is 64 tokens"}}, 400)


def says(content, finish="stop", usage=USAGE, **message):
    choice = {"message": {"content": content, **message}, "finish_reason": finish}
    return Response({"choices": [choice], "usage": usage})


@pytest.fixture
def chat(tmp_path, monkeypatch):
    def build(server, **given):
        fields = {"url": f"{server.url}/v1/", "model": "m", "api_key_env": "MODEL_KEY"}
        return RemoteChat(Endpoint(**fields | given), tmp_path)

    monkeypatch.setenv("MODEL_KEY", KEY)
    monkeypatch.setattr(http, "_sleep", lambda seconds: asyncio.sleep(0))
    return build


async def test_request_and_reply(chat):
    with serve(Response(status=429), Response({"error": "busy"}), says("4")) as server:
        assert await chat(server).reply(ASK, SAMPLING) == Reply("4", 11, 5, False)
    sent = server.requests[-1]
    assert (sent.path, sent.headers["Authorization"]) == ("/v1/chat/completions", f"Bearer {KEY}")
    sampling = {"max_tokens": 20, "temperature": 0.5, "seed": 7, "stop": ["END"]}
    assert sent.json == {"model": "m", "messages": ASK, **sampling}


async def test_request_to_a_reasoning_model(chat):
    with serve(says("<think>END?</think>\n4END5", "length")) as server:
        model = chat(
            server,
            thinking_tokens=100,
            max_tokens_field="max_completion_tokens",
            extra_body={"temperature": None, "seed": None, "reasoning_effort": "low"},
        )
        assert await model.reply(ASK, SAMPLING) == Reply("4", 11, 5, False)
    fields = {"max_completion_tokens": 120, "reasoning_effort": "low"}
    assert [sent.json for sent in server.requests] == [{"model": "m", "messages": ASK, **fields}]


@pytest.mark.parametrize(
    ("response", "answer"),
    [
        (says("<think>a\nb</think>\n\n4"), "4"),
        (says("opened by the template</think>4"), "4"),
        (says("<thinking>a</thinking>4<think>b</think>2"), "42"),
        (says("<think>never closed", "length"), ""),
        (says("neither opened nor closed", "length"), ""),
        (says("4\n<think>or else", "length"), "4\n"),
        (says("Its <think> block is empty."), "Its <think> block is empty."),
        (says("\n\n4", "length", reasoning_content="a"), "4"),
        (says(None, "length", reasoning="a"), ""),
        (says("4", "length", USAGE | {"completion_tokens_details": {"reasoning_tokens": 4}}), "4"),
        (says([{"type": "thinking", "thinking": "a"}, {"type": "text", "text": "4"}]), "4"),
        (says("4\ud83d"), "4?"),
    ],
)
def test_traces_are_stripped(response, answer):
    assert Completion.parse(json.dumps(response.body).encode(), ASK, reasons=True).answer == answer


@pytest.mark.parametrize("cut", [says("<think>so the "), says(None, reasoning_content="so the ")])
async def test_a_stop_inside_the_trace_is_asked_again_and_both_are_counted(chat, cut, caplog):
    with serve(cut, says("<think>so the END</think>4END5")) as server:
        assert await chat(server).reply(ASK, SAMPLING) == Reply("4", 22, 10, False)
    assert "stop" not in server.requests[1].json
    assert "thinking_tokens" in caplog.text


async def test_the_earliest_of_many_stops_is_applied_here(chat):
    with serve(says("1e2a"), says("123", "length")) as server:
        many = await chat(server).reply(ASK, replace(SAMPLING, stop=tuple("abcde")))
        assert await chat(server).reply(ASK, SAMPLING) == Reply("123", 11, 5, True)
    assert (many.text, len(server.requests[0].json["stop"])) == ("1", 4)


async def test_missing_usage_is_estimated_with_a_warning(chat, caplog):
    with serve(says("x" * 40, usage=None)) as server:
        assert await chat(server).reply(ASK, SAMPLING) == Reply("x" * 40, 2, 10, False)
    assert "no usage" in caplog.text


async def test_the_cache_is_keyed_by_all_that_shapes_a_reply(chat, monkeypatch, tmp_path):
    with serve(says("4")) as server:
        first = await chat(server).reply(ASK, SAMPLING)
        monkeypatch.setenv("MODEL_KEY", "hush-rotated")
        assert await chat(server, concurrency=2).reply(ASK, SAMPLING) == first
        assert len(server.requests) == 1
        for change in ({"seed": 8}, {"temperature": 0}, {"max_tokens": 9}, {"stop": ()}):
            await chat(server, extra_body={"seed": None}).reply(ASK, replace(SAMPLING, **change))
        for change in ({"model": "n"}, {"url": f"{server.url}/v2"}, {"thinking_tokens": 1}):
            await chat(server, **change).reply(ASK, SAMPLING)
        await chat(server).reply(ASK * 2, SAMPLING)
    assert ["hush" in path.read_text() for path in tmp_path.rglob("*.json")] == [False] * 9


@pytest.mark.parametrize("damage", [b"", b'{"text": "4', b"\xff", b"[]", b'{"text": 4}'])
async def test_a_damaged_entry_is_a_miss(chat, tmp_path, damage):
    with serve(says("old"), says("new"), says("newer")) as server:
        await chat(server).reply(ASK, SAMPLING)
        next(tmp_path.rglob("*.json")).write_bytes(damage)
        assert [(await chat(server).reply(ASK, SAMPLING)).text for _ in "12"] == ["new", "new"]


async def test_an_unwritable_cache_loses_no_reply(chat, tmp_path, caplog):
    (tmp_path / "replies").touch()
    with serve(says("4")) as server:
        assert (await chat(server).reply(ASK, SAMPLING)).text == "4"
    assert "not being cached" in caplog.text


def test_concurrency_is_limited_and_equal_calls_are_paid_once_in_every_loop(chat, monkeypatch):
    running, seen = [], []

    async def request(*args, **options):
        running.append(1)
        seen.append(len(running))
        await asyncio.sleep(0)
        running.pop()
        return json.dumps(says("4").body).encode()

    async def many(seeds):
        await asyncio.gather(*(model.reply(ASK, replace(SAMPLING, seed=seed)) for seed in seeds))

    monkeypatch.setattr(http, "request", request)
    with serve(None) as server:
        model = chat(server, concurrency=3)
        for start in (0, 10):
            asyncio.run(many(sorted([*range(start, start + 10)] * 2)))
    assert (max(seen), len(seen)) == (3, 20)


@pytest.mark.parametrize(
    "failure",
    [
        None,
        Response(status=500),
        Response("<p>Sign in</p>"),
        Response({"choices": []}),
        Response({"error": "flagged by moderation"}, 403),
        Response({"error": "content policy"}, 400),
        says("par", "content_filter"),
    ],
)
async def test_failures_are_outages_and_never_cached(chat, failure):
    with serve(failure, says("4")) as server:
        with pytest.raises(Outage):
            await chat(server, retries=0).reply(ASK, SAMPLING)
        assert (await chat(server).reply(ASK, SAMPLING)).text == "4"


@pytest.mark.parametrize(
    ("status", "said", "advice"),
    [
        (401, "Incorrect API key provided: hush***789", "MODEL_KEY"),
        (400, "API key not valid.", "MODEL_KEY"),
        (404, f"The model `m` does not exist for {KEY}.", "Check `model`"),
        (400, "Invalid model: m", "Check `model`"),
        (400, "Unsupported parameter: 'max_tokens' is not supported", "max_tokens_field"),
        (429, "insufficient_quota", "no credit"),
    ],
)
async def test_refusals_that_the_user_must_fix(chat, status, said, advice):
    refusal = Response({"error": {"message": said}}, status)
    with serve(refusal) as server, pytest.raises(UserError, match=advice) as caught:
        await chat(server, retries=0).reply(ASK, SAMPLING)
    assert "hush" not in "".join(traceback.format_exception(caught.value))


async def test_a_prompt_too_long_is_truncated_but_one_that_just_fits_is_answered(chat):
    with serve(TOO_LONG, TOO_LONG, TOO_LONG, says("4")) as server:
        assert await chat(server).reply(ASK, SAMPLING) == Reply("", 0, 0, True)
        assert (await chat(server).reply(ASK, SAMPLING)).text == "4"
    assert "max_tokens" not in server.requests[-1].json


async def test_keys_are_optional_but_a_named_one_must_be_set(chat, monkeypatch):
    monkeypatch.delenv("MODEL_KEY")
    with serve(says("4")) as server:
        with pytest.raises(UserError, match="MODEL_KEY"):
            chat(server)
        url = f"{server.url}/chat/completions?api-version=1"
        await chat(server, api_key_env=None, url=url).reply(ASK, SAMPLING)
    [sent] = server.requests
    assert (sent.path, sent.query) == ("/chat/completions", {"api-version": "1"})
    assert "Authorization" not in sent.headers


def test_endpoints_in_params():
    read = TypeAdapter(str | Endpoint).validate_python
    fields = {"url": "http://models.test/v1", "model": "m"}
    assert {read("org/name"), read(fields), read(fields)} == {"org/name", Endpoint(**fields)}
    with pytest.raises(ValidationError, match="cannot set stream"):
        read(fields | {"extra_body": {"stream": True}})
    with pytest.raises(UserError) as caught:
        read(fields | {"api_key_env": KEY})
    assert KEY not in str(caught.value)


@pytest.mark.slow
def test_remote_models_and_web_tools_load_quietly_and_without_torch():
    modules = "coa_core.models.remote.chat, coa_core.tools.web.crawl, coa_core.tools.web.search"
    code = f"import sys, {modules}; print('torch' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("False\n", "")
