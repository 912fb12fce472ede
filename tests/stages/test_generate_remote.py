"""`generate` with the real teacher and client, against an endpoint that misbehaves."""

import itertools
import json
import re
import threading
from collections import Counter

import pytest

from coa_core.data.tables import write_tasks
from coa_core.system.errors import UserError
from coa_core.types import Task
from tests.servers import Response, serve
from tests.tiny_pipeline import make_workspace, run_here
from tests.workspace import edit, metrics

pytestmark = pytest.mark.slow
CALLS = 6  # of one run


def number(request):
    return int(re.search(r"riddle (\d+)", request.body.decode())[1])


def play(request, content="yes"):
    if schema := request.json.get("response_format"):
        options = schema["json_schema"]["schema"]["properties"]["verdict"]["enum"]
        content = content and json.dumps({"verdict": options[-1]})
    choice = {"message": {"content": content}, "finish_reason": "stop"}
    return Response({"choices": [choice], "usage": {"prompt_tokens": 9, "completion_tokens": 1}})


@pytest.fixture(scope="module")
def folder(tiny, tmp_path_factory):
    made = make_workspace(tmp_path_factory.mktemp("remote"), tiny(), {"teacher.style": "chat"})
    run_here(made, "prepare")
    return made


@pytest.fixture
def generate(folder, waits, request):

    def run(server, count, **more):
        model = {"url": server.url, "model": "m", "name": request.node.name, "retries": 1}
        edit(folder, {"teacher.model": model | more})
        tasks = [Task(f"t{n}", f"riddle {n}", ("yes",), "text", "d") for n in range(count)]
        write_tasks(tasks, folder / "artifacts/prepare/sft.parquet")
        run_here(folder, "generate")
        return metrics(folder, "generate")

    return run


@pytest.mark.parametrize(("fault", "count"), [("down", 150), ("firewall", 1), ("null", 150)])
def test_a_passing_fault_loses_no_task_and_no_reply_is_paid_for_twice(generate, fault, count):
    turns, paid = itertools.count(), Counter()

    def answer(request):
        if 40 <= next(turns) < 40 + count:
            page = Response("<html>Access denied</html>", 403)
            return {"down": None, "firewall": page, "null": play(request, None)}[fault]
        paid[request.body] += 1
        return play(request)

    with serve(answer) as server:
        assert generate(server, 30)["right"] == 30
    assert len(paid) == paid.total() == 30 * CALLS


def test_prompts_that_a_filter_refuses_are_named_and_stop_no_run(generate, caplog):
    def answer(request):
        return Response({"error": "content policy"}, 400) if number(request) < 2 else play(request)

    for count in (50, 51):  # each time at another address
        caplog.clear()
        with serve(answer) as server:
            found = generate(server, count)
        assert (found["right"], found["outage"], found["accuracy"]) == (count - 2, 2, 1)
        assert re.search(r"still missing.*\n  t0, t1: .*content policy", caplog.text)
    assert set(map(number, server.requests)) == {0, 1, 50}


def test_a_prompt_that_was_too_long_is_asked_again_once_the_context_is_longer(generate):
    with serve(Response({"error": "The maximum context length is 64 tokens"}, 400)) as server:
        assert generate(server, 1)["right"] == 0
    with serve(play) as server:
        assert generate(server, 2)["right"] == 2


def test_an_endpoint_gets_all_the_concurrency_that_it_is_given(generate):
    together = threading.Barrier(150, timeout=60)  # more than twice `sampler.max_batch`

    def answer(request):
        together.wait()
        return Response(status=401)  # which ends the stage at once

    with serve(answer) as server, pytest.raises(UserError, match="wants a key"):
        generate(server, 150, concurrency=256)
    assert not together.broken
