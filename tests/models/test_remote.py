import asyncio
import json
import subprocess
import sys
import threading
import traceback
from dataclasses import replace

import pytest
from pydantic import TypeAdapter, ValidationError

from coa_core.graders.judge import grade_judged
from coa_core.models.remote.chat import RemoteChat
from coa_core.models.remote.completion import Completion
from coa_core.models.remote.endpoint import Endpoint
from coa_core.net import http
from coa_core.system.errors import Outage, UserError
from coa_core.system.store import Store
from coa_core.types import Reply, Sampling, Task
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
def chat(tmp_path, monkeypatch, waits):
    def build(server, **given):
        fields = {"url": f"{server.url}/v1/", "model": "m", "api_key_env": "MODEL_KEY"}
        return RemoteChat(Endpoint(**fields | given), tmp_path)

    monkeypatch.setenv("MODEL_KEY", KEY)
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
        assert await model.reply(ASK, SAMPLING) == Reply("4", 11, 5, False, reasoning="END?")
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
        reply = await chat(server).reply(ASK, SAMPLING)
    assert reply == Reply("4", 22, 10, False, reasoning="so the END")
    assert "stop" not in server.requests[1].json
    assert "gets more tokens" in caplog.text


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
    kept = list(Store(tmp_path / "replies/cache.sqlite").values())
    assert [b"hush" in entry for entry in kept] == [False] * 9
    assert not list(tmp_path.rglob("*.json"))


async def test_a_damaged_store_is_named_and_loses_no_reply(chat, tmp_path, caplog):
    (tmp_path / "replies").mkdir()
    (tmp_path / "replies/cache.sqlite").write_text("not a database" * 100)
    with serve(says("4")) as server:
        assert (await chat(server).reply(ASK, SAMPLING)).text == "4"
    assert "cache.sqlite cannot be used" in caplog.text and "delete it" in caplog.text


async def test_a_named_endpoint_keeps_its_replies_when_it_moves(chat):
    with serve(says("first")) as old, serve(says("second")) as new:
        await chat(old, name="mine").reply(ASK, SAMPLING)
        assert (await chat(new, name="mine").reply(ASK, SAMPLING)).text == "first"
        assert (await chat(new, name="other").reply(ASK, SAMPLING)).text == "second"
    assert len(old.requests) == len(new.requests) == 1


async def test_an_unwritable_cache_loses_no_reply(chat, tmp_path, caplog):
    (tmp_path / "replies").touch()
    with serve(says("4")) as server:
        assert (await chat(server).reply(ASK, SAMPLING)).text == "4"
    assert "not being cached" in caplog.text


def test_concurrency_is_limited_and_equal_calls_are_paid_once_in_every_loop(chat):
    """Connections are kept, so there are as many as there were requests at once."""
    three = threading.Barrier(3, timeout=60)

    def answer(request):
        three.wait()
        return says("4")

    async def many(seeds):
        await asyncio.gather(*(model.reply(ASK, replace(SAMPLING, seed=seed)) for seed in seeds))

    with serve(answer) as server:
        model = chat(server, concurrency=3, retries=0)
        for start in (0, 9):
            asyncio.run(many(sorted([*range(start, start + 9)] * 2)))
            assert len({sent.client for sent in server.requests[start:]}) == 3
    assert sorted(sent.json["seed"] for sent in server.requests) == list(range(18))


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
        says(None),
        says(None, refusal="I cannot help with that."),
        Response("<html><title>Blocked</title>You lack permission.</html>", 403),
        Response(status=403),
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
        (403, "This key has no access to m.", "MODEL_KEY"),
        (404, f"The model `m` does not exist for {KEY}.", "Check `model`"),
        (400, "Invalid model: m", "Check `model`"),
        (429, "insufficient_quota", "no credit"),
    ],
)
async def test_refusals_that_the_user_must_fix(chat, status, said, advice):
    refusal = Response({"error": {"message": said}}, status)
    with serve(refusal) as server, pytest.raises(UserError, match=advice) as caught:
        await chat(server, retries=0).reply(ASK, SAMPLING)
    assert "hush" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("status", [403, 404, 302])
async def test_one_refusal_among_good_replies_loses_one_request(chat, status):
    with serve(says("4"), Response({"error": "no permission"}, status)) as server:
        await (model := chat(server)).reply(ASK, SAMPLING)
        with pytest.raises(Outage, match=str(status)):
            await model.reply(ASK * 2, SAMPLING)


async def test_a_reply_that_was_only_a_trace_is_an_outage(chat):
    with (
        serve(says(None, reasoning="so")) as server,
        pytest.raises(Outage, match="without content"),
    ):
        await chat(server, retries=0).reply(ASK, SAMPLING)


async def test_a_filtered_prompt_is_not_paid_for_six_times(chat):
    with serve(says("par", "content_filter")) as server, pytest.raises(Outage, match="filter"):
        await chat(server).reply(ASK, SAMPLING)
    assert len(server.requests) == 1


@pytest.mark.parametrize(("given", "seconds"), [({}, 3580.8), ({"timeout_s": 9}, 9)])
async def test_the_time_limit_grows_with_the_reply_unless_it_is_set(
    chat, monkeypatch, given, seconds
):
    async def request(*args, timeout_s, **options):
        return json.dumps(says(str(timeout_s)).body).encode()

    monkeypatch.setattr(http, "request", request)
    with serve(None) as server:
        reply = await chat(server, thinking_tokens=16384, **given).reply(ASK, SAMPLING)
    assert float(reply.text) == pytest.approx(seconds)


@pytest.mark.parametrize(
    ("content", "text", "truncated"),
    [("\nquery\nmore", "query", False), (" \n\nquery", "query", True), ("\n", "", True)],
)
async def test_white_space_is_never_sent_as_a_stop_and_never_ends_an_unbegun_reply(
    chat, content, text, truncated
):
    with serve(says(content, "length")) as server:
        reply = await chat(server).reply(ASK, replace(SAMPLING, stop=("\n", "END")))
    assert (reply.text, reply.truncated) == (text, truncated)
    assert server.requests[0].json["stop"] == ["END"]


@pytest.mark.parametrize(
    ("response", "trace"),
    [
        (says("<think>\na\nb\n</think>4"), "a\nb"),
        (says("opened by the template</think>4"), "opened by the template"),
        (says("4", reasoning_content="a"), "a"),
        (says("4"), ""),
    ],
)
async def test_a_trace_is_handed_on_and_cached(chat, response, trace):
    with serve(response, None) as server:
        replies = [await chat(server, thinking_tokens=9).reply(ASK, SAMPLING) for _ in "12"]
    assert [reply.reasoning for reply in replies] == [trace, trace]


VERDICT = Sampling(1, stop=("\n", "}"), choices=("yes", "no", "4"))
NO_SCHEMA = Response({"error": "response_format json_schema is unavailable"}, 400)


@pytest.mark.parametrize(
    ("content", "choice"),
    [
        ('{"verdict": "no"}', "no"),
        ('<think>yes?</think>\n{\n"verdict": "no"\n}', "no"),
        ('```json\n{"verdict": 4}\n```', "4"),
        ("\nyes\n", "yes"),
        ("I would say yes", ""),
        ('Not {"verdict": "yes"}', ""),
        ('{"verdict": "maybe"}', ""),
        ('{"verdict": "ye', ""),
        ('["yes"]', ""),
    ],
)
async def test_a_verdict_is_one_of_its_choices_or_empty(chat, content, choice):
    with serve(says(content)) as server:
        assert (await chat(server).reply(ASK, VERDICT)).text == choice
    sent = server.requests[0].json
    schema = sent["response_format"]["json_schema"]
    assert schema["strict"] and schema["schema"]["properties"]["verdict"]["enum"] == [
        "yes",
        "no",
        "4",
    ]
    assert sent["max_tokens"] > 30 and "stop" not in sent


async def test_a_server_without_schemas_gets_tool_calls_from_then_on(chat):
    called = says(None, tool_calls=[{"function": {"arguments": '{"verdict": "no"}'}}])
    with serve(NO_SCHEMA, called) as server:
        model = chat(server)
        assert (await model.reply(ASK, VERDICT)).text == "no"
        assert (await model.reply(ASK, replace(VERDICT, choices=("a", "no")))).text == "no"
    assert ["tool_choice" in sent.json for sent in server.requests] == [False, True, True]


async def test_a_prompt_too_long_is_truncated_but_one_that_just_fits_is_answered(chat, caplog):
    with serve(TOO_LONG, TOO_LONG, TOO_LONG, says("4")) as server:
        assert await chat(server).reply(ASK, SAMPLING) == Reply("", 0, 0, True)
        assert "Raise its context" in caplog.text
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


async def test_a_verdict_that_the_judge_cannot_read_is_asked_for_again(chat):
    task = Task("1", "Who?", ("Ola",), "judged", "d")
    with serve(says("Hard to say."), says("Verdict: correct")) as server:
        grades = [(await grade_judged(task, "Ola", chat(server))).correct for _ in range(3)]
    assert grades == [None, True, True] and len(server.requests) == 2
