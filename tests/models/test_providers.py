"""Whole teacher runs on stand-ins for providers, each with only `url` and `model`."""

import asyncio
import json
import re
import threading
from typing import get_args

import pytest

from coa_core.distill.teacher.run import Role, TeacherSettings
from coa_core.distill.teacher.solver import Teacher
from coa_core.models.remote.chat import RemoteChat
from coa_core.models.remote.endpoint import Endpoint
from coa_core.rollouts.toolbox import Toolbox
from coa_core.system.errors import UserError
from coa_core.types import Problem, Sampling
from tests.servers import Response, serve
from tests.tiny import FakeTool

pytestmark = pytest.mark.usefixtures("waits")
THOUGHT = 900  # tokens
ASK = [{"role": "user", "content": "Is it so?"}]


def refusal(message, status=400):
    return Response({"error": {"message": message}}, status)


def reply(body, follows_schema=True, finish="stop", **usage):
    """A model that searches once. It gives a verdict only in the form that the request enforces."""
    asked, message = body["messages"][-1]["content"], {"content": "Vik"}
    listed = re.search("nothing else: (.*)", asked)
    enum = re.search(r'"enum": (\[.*?\])', json.dumps(body))
    if choices := json.loads(enum[1]) if enum else listed and listed[1].split(", "):
        searched = any("about Vik" in each["content"] for each in body["messages"])
        verdict = next(
            c for c in ("search" * (not searched), "reflect", "done", "4") if c in choices
        )
        as_json = json.dumps({"verdict": verdict})
        message = {"content": f"**{verdict.title()}**." if listed else as_json}
        if "tools" in body:
            message = {"content": None, "tool_calls": [{"function": {"arguments": as_json}}]}
        elif "response_format" in body and not follows_schema:
            message = {"content": f"I would say {verdict}, on the whole."}
    message = {"content": ""} if finish == "length" else message
    usage = {"prompt_tokens": 10, "completion_tokens": 5} | usage
    return Response({"choices": [{"message": message, "finish_reason": finish}], "usage": usage})


def openai(body):
    if "max_tokens" in body:
        return refusal("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
    if "temperature" in body:
        return refusal("Unsupported value: 'temperature' does not support 0.0 with this model.")
    finish = "length" if body["max_completion_tokens"] < THOUGHT else "stop"
    return reply(body, finish=finish, completion_tokens_details={"reasoning_tokens": 4})


def azure(body):
    if body.get("max_completion_tokens", THOUGHT) < THOUGHT:
        return refusal("Could not finish the message because max_tokens was reached.")
    return openai(body)


def gemini(body):
    if "seed" in body:
        return Response([{"error": {"code": 400, "message": 'Unknown name "seed".'}}], 400)
    finish = "length" if body["max_tokens"] < THOUGHT else "stop"
    return reply(body, finish=finish, total_tokens=15 + min(THOUGHT, body["max_tokens"]))


def anthropic(body):
    if "temperature" in body:
        return refusal("`temperature` is deprecated for this model.")
    return reply(body, follows_schema=False)


def deepseek(body):
    if "response_format" in body:
        return refusal("This response_format type is unavailable now")
    return (
        refusal("The reasoner does not support this tool_choice")
        if "tools" in body
        else reply(body)
    )


def openrouter(body):
    if "seed" in body:
        return Response({"error": {"code": 400, "message": "The provider takes no seed"}})
    return reply(body)


def ollama(body, context=16384):
    """Drops the oldest messages but the system's until the prompt fits, and does not say so."""
    messages = list(body["messages"])

    def tokens():
        return sum(4 + len(each["content"]) // 4 for each in messages)

    while tokens() > context and (old := [m for m in messages[:-1] if m["role"] != "system"]):
        messages.remove(old[0])
    return reply(body | {"messages": messages}, prompt_tokens=min(tokens(), context))


def chat(server, tmp_path, **settings):
    return RemoteChat(Endpoint(url=server.url, model="m", **settings), tmp_path)


def teach(model, question):
    tools = Toolbox([FakeTool("wiki_search", lambda text: f"about {text}")])
    teacher = Teacher(dict.fromkeys(get_args(Role), model), tools, TeacherSettings(), 0)
    return teacher(Problem("1", question, "text", "x"))


@pytest.mark.parametrize(
    "provider", [openai, azure, gemini, anthropic, deepseek, openrouter, ollama]
)
async def test_a_provider_gives_a_whole_run_and_is_not_asked_twice_for_long(provider, tmp_path):
    with serve(lambda request: provider(request.json)) as server:
        model = chat(server, tmp_path)
        for question in ("Who?", "Whom?"):
            before = len(server.requests)
            run = await teach(model, question)
            assert (run.response, run.usage.tool_calls) == ("<answer>Vik</answer>", 1)
            assert not run.fallbacks and run.blocks[-2].text.endswith("Score: 4")
    assert len(server.requests) - before == run.usage.calls
    if provider is gemini:
        assert run.usage.generated_tokens == run.usage.calls * (THOUGHT + 5)


async def test_a_run_that_outgrows_ollamas_context_stops_the_stage(tmp_path):
    with (
        serve(lambda request: ollama(request.json, context=1024)) as server,
        pytest.raises(UserError, match="OLLAMA_CONTEXT_LENGTH"),
    ):
        await teach(chat(server, tmp_path), "Who?")


async def test_a_quota_of_a_minute_is_waited_out(tmp_path, waits):
    def limited(request):
        return reply(request.json) if sum(waits) >= 60 else refusal("Quota exceeded", 429)

    with serve(limited) as server:
        assert (await chat(server, tmp_path).reply(ASK, Sampling(9))).text == "Vik"


async def test_fewer_requests_run_at_once_after_a_429(tmp_path):
    """Only good replies keep their connections, so these count the retries that ran at once."""
    eight, four = (threading.Barrier(count, timeout=60) for count in (8, 4))

    def refuse(request):
        eight.wait()
        return Response({}, 429, {"Connection": "close"})

    def answer(request):
        four.wait()
        return reply(request.json)

    with serve(*[refuse] * 8, answer) as server:
        model = chat(server, tmp_path, concurrency=8)
        replies = await asyncio.gather(*(model.reply(ASK, Sampling(9, seed=n)) for n in range(8)))
    assert [each.text for each in replies] == ["Vik"] * 8
    assert len({sent.client for sent in server.requests[8:]}) == 4


async def test_a_402_that_says_when_to_come_back_passes(tmp_path):
    with serve(Response({}, 402, {"Retry-After": "1"}), lambda r: reply(r.json)) as server:
        assert (await chat(server, tmp_path).reply(ASK, Sampling(9))).text == "Vik"


async def test_a_server_that_drops_old_messages_stops_the_stage(tmp_path):
    with serve(lambda request: reply(request.json, prompt_tokens=4096)) as server:
        await (model := chat(server, tmp_path)).reply(ASK, Sampling(9))
        with pytest.raises(UserError, match=r"4,096 tokens.*OLLAMA_CONTEXT_LENGTH"):
            await model.reply(ASK * 3, Sampling(9))


async def test_unreadable_verdicts_are_not_cached_and_many_stop_the_stage(tmp_path):
    with serve(Response({"choices": [{"message": {"content": "Well..."}}]})) as server:
        model, verdict = chat(server, tmp_path), Sampling(9, choices=("yes", "no"))
        assert [(await model.reply(ASK, verdict)).text for _ in range(7)] == [""] * 7
        with pytest.raises(UserError, match="8 of 8 verdicts"):
            await model.reply(ASK, verdict)
    assert len(server.requests) == 8 * 3


async def test_a_key_in_the_body_is_sent_and_never_quoted(tmp_path, monkeypatch):
    monkeypatch.setenv("GATE", "hush0123456789")
    with serve(lambda request: refusal(f"bad pass {request.json['pass']}")) as server:
        model = chat(server, tmp_path, extra_body={"pass": {"env": "GATE"}})
        with pytest.raises(UserError, match=r"bad pass \*\*\*"):
            await model.reply(ASK, Sampling(9))
    assert server.requests[0].json["pass"] == "hush0123456789"
