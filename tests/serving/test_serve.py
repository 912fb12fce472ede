"""The chat endpoint, through the official client."""

import asyncio
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial

import httpx
import openai
import pytest
import uvicorn

from coa_core.commands.serve import serve
from coa_core.rollouts.attempt import Attempt
from coa_core.rollouts.episode import Usage
from coa_core.serving.assistant import Assistant
from coa_core.serving.endpoint import Limits, make_app
from coa_core.system.errors import Outage, UserError
from tests.workspace import start

ASK = {"model": "any", "messages": [{"role": "user", "content": "Who?"}]}


class Solver:
    def __init__(self):
        self.queries, self.waiting, self.cancelled = [], asyncio.Event(), asyncio.Event()

    async def __call__(self, query):
        self.queries.append(query)
        if query.question == "silent":
            return Attempt(None, usage=Usage(generated_tokens=1))
        query.listener("<code>1</code>", True)
        if query.question == "down":
            raise Outage("http://inside.example failed")
        if query.question == "bug":
            raise ValueError("http://inside.example")
        if query.question == "unpaid":
            raise UserError("http://inside.example rejected the key")
        if query.question == "wait":
            self.waiting.set()
            try:
                await asyncio.Future()
            finally:
                self.cancelled.set()
        query.listener("<observation>1</observation>", False)
        return Attempt("<answer>Ola</answer>", usage=Usage(prompt_tokens=5, generated_tokens=2))


@asynccontextmanager
async def served(key=None, solver=None, **limits):
    solver, listening = solver or Solver(), socket.create_server(("127.0.0.1", 0))
    app = make_app(Assistant(solver, 100), "agent", key, Limits(**limits))
    server = uvicorn.Server(uvicorn.Config(app, log_level="error"))
    running = asyncio.create_task(server.serve([listening]))
    url = f"http://127.0.0.1:{listening.getsockname()[1]}/v1"
    try:
        async with openai.AsyncOpenAI(base_url=url, api_key=key or "none", max_retries=0) as client:
            yield client, solver
    finally:
        server.should_exit = True
        await running


def saying(text, **more):
    return {"model": "any", "messages": [{"role": "user", "content": text}]} | more


async def test_a_reply_whole_and_streamed():
    async with served() as (client, solver):
        assert [model.id async for model in client.models.list()] == ["agent"]
        whole = await client.chat.completions.create(**ASK, temperature=0.5, max_tokens=9)
        stream = await client.chat.completions.create(
            **ASK, stream=True, stream_options={"include_usage": True}
        )
        *chunks, last = [chunk async for chunk in stream]
    message, deltas = whole.choices[0].message, [chunk.choices[0].delta for chunk in chunks]
    assert message.content == "".join(delta.content or "" for delta in deltas) == "Ola"
    assert message.reasoning_content == "".join(getattr(d, "reasoning_content", "") for d in deltas)
    assert (chunks[-1].choices[0].finish_reason, last.usage.total_tokens) == ("stop", 7)
    assert (solver.queries[0].temperature, solver.queries[0].max_tokens) == (0.5, 9)


@pytest.mark.parametrize(
    ("request_", "status", "message"),
    [
        (ASK | {"n": 2}, 400, "n: "),
        (ASK | {"tools": [{"type": "function", "function": {"name": "f"}}]}, 400, "A team cannot"),
        (ASK | {"messages": []}, 400, "messages"),
        (saying(" "), 400, "empty"),
        (saying("x" * 1700, stream=True), 400, "does not fit"),
        (saying("x" * 3000), 413, "over 2,000 bytes"),
        (saying("down"), 502, "A tool or a model"),
        (saying("unpaid"), 502, "A tool or a model"),
        (saying("bug"), 500, "failed on this request"),
        (ASK | {"stop": [1]}, 400, "stop"),
        (saying("wait"), 504, "no answer in"),
    ],
)
async def test_what_cannot_be_served_is_refused_with_its_cause(request_, status, message):
    async with served(max_bytes=2000, timeout_s=0.2) as (client, _):
        with pytest.raises(openai.APIStatusError, match=message) as error:
            await client.chat.completions.create(**request_)
    assert error.value.status_code == status and "inside.example" not in str(error.value)


@pytest.mark.parametrize(
    ("stop", "answer"), [("la", "O"), (["a", "l"], "O"), (["<code>", ""], "Ola"), (None, "Ola")]
)
async def test_stop_cuts_the_answer_and_never_the_work(stop, answer):
    async with served() as (client, _):
        whole = (await client.chat.completions.create(**ASK, stop=stop)).choices[0]
        stream = await client.chat.completions.create(**ASK, stop=stop, stream=True)
        streamed = "".join([chunk.choices[0].delta.content or "" async for chunk in stream])
    assert (whole.message.content, streamed, whole.finish_reason) == (answer, answer, "stop")
    assert whole.message.reasoning_content.endswith("</observation>")


async def test_each_request_has_a_seed_of_its_own_unless_it_gives_one():
    async with served() as (client, solver):
        for given in ({}, {}, {"seed": 7}):
            await client.chat.completions.create(**ASK, **given)
    first, second, third = (query.seed for query in solver.queries)
    assert first != second and third == 7


async def test_a_reply_without_text_is_still_a_stream():
    async with served() as (client, _):
        stream = await client.chat.completions.create(**saying("silent", stream=True))
        assert [chunk async for chunk in stream][-1].choices[0].finish_reason == "stop"


@pytest.mark.parametrize(("question", "said"), [("down", "A tool or"), ("bug", "on this request")])
async def test_a_failure_in_mid_stream_reaches_the_client(question, said):
    async with served() as (client, _):
        with pytest.raises(openai.APIError, match=said):
            stream = await client.chat.completions.create(**saying(question, stream=True))
            _ = [chunk async for chunk in stream]


@pytest.mark.parametrize("stream", [True, False])
async def test_a_full_server_refuses_and_a_caller_who_leaves_frees_its_place(stream):
    async with served(max_requests=1) as (client, solver):
        call = asyncio.create_task(client.chat.completions.create(**saying("wait", stream=stream)))
        await solver.waiting.wait()
        with pytest.raises(openai.RateLimitError):
            await client.chat.completions.create(**ASK)
        await (await call).close() if stream else call.cancel()
        await asyncio.wait_for(solver.cancelled.wait(), 30)
        assert (await client.chat.completions.create(**ASK)).choices


async def test_a_key_is_demanded_and_without_one_no_web_page_gets_in():
    async with served("sesame") as (client, _):
        assert (await client.chat.completions.create(**ASK)).choices
        with pytest.raises(openai.AuthenticationError):
            await client.with_options(api_key="other").chat.completions.create(**ASK)
    async with served() as (client, solver), httpx.AsyncClient() as plain:
        url = f"{client.base_url}chat/completions"
        assert (
            await plain.post(url, json=ASK, headers={"Host": "site.example"})
        ).status_code == 403
        assert (
            await plain.post(url, json=ASK, headers={"Content-Type": "text/plain"})
        ).status_code == 415
        assert solver.queries == []


def test_any_address_but_loopback_needs_a_key(monkeypatch):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it listened"))
    with pytest.raises(UserError, match="--key-env"):
        serve(host="0.0.0.0", port=0)


@pytest.mark.slow
def test_the_command_serves_a_checkpoint_and_no_odd_request_fails_another(trained):
    odd = [{"temperature": 1e-45}, {"temperature": 2, "seed": -(10**30)}, {"stop": "\n"}, {}]
    with start(
        trained,
        "coa_core",
        "serve",
        "--port",
        0,
        "--model",
        "rl",
        stdout=subprocess.PIPE,
        text=True,
    ) as server:
        try:
            client = openai.OpenAI(base_url=server.stdout.readline().split()[-1], api_key="none")
            create = partial(client.with_options(max_retries=0).chat.completions.create, **ASK)
            with ThreadPoolExecutor(len(odd)) as pool:
                *_, reply = pool.map(lambda fields: create(max_tokens=5, **fields), odd)
        finally:
            server.terminate()
    assert (reply.model, reply.usage.completion_tokens, reply.choices[0].finish_reason) == (
        "rl",
        5,
        "length",
    )
