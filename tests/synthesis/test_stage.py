"""The stage, with a scripted endpoint that words each query as its own number."""

import re
import sqlite3
from contextlib import chdir
from types import SimpleNamespace

import pytest

from coa_core.commands.trial import try_
from coa_core.data.tables import load_tasks
from coa_core.params import read_params
from coa_core.runtime.resources import Runtime
from coa_core.system.errors import UserError
from tests.servers import Response, serve
from tests.synthesis.test_drafts import SHOP
from tests.tiny_pipeline import make_workspace, run_here
from tests.workspace import edit, metrics

pytestmark = pytest.mark.slow


@pytest.fixture
def teacher():
    queries = []

    def answer(request):
        system, asked = (request.json["messages"][at]["content"] for at in (0, -1))
        if "into the question" in system:
            queries.append(asked)
            values = " ".join(re.findall(r"'(?:[^']|'')*'|[\d.]+", asked)).replace("''", "'")
            text = f"What is number {len(queries) - 1}, with {values}?"
        else:
            number = int(re.search(r"number (\d+)", str(request.json["messages"]))[1])
            text = f"Query: {queries[number] if number % 3 else 'SELECT -1'}"
        choice = {"message": {"content": text}, "finish_reason": "stop"}
        return Response(
            {"choices": [choice], "usage": {"prompt_tokens": 9, "completion_tokens": 1}}
        )

    with serve(answer) as server:
        yield server


@pytest.fixture
def folder(tmp_path, tiny, teacher):
    with sqlite3.connect(tmp_path / "shop.db") as connection:
        connection.executescript(SHOP)
    price = {"input": 1e6, "output": 0}
    changes = {"teacher.model": {"url": teacher.url, "model": "m", "price": price}}
    changes |= {"teacher.style": "chat", "tools.sql": {"databases": "shop.db"}}
    changes |= {"synthesize.tasks": 20, "data.splits.sft": 20, "evaluate.models": ["plain"]}
    changes |= {f"{stage}.enabled": False for stage in ("sft", "rl", "comas", "xmas_bench")}
    return make_workspace(tmp_path, tiny(), changes)


def test_a_database_alone_gives_tasks_whose_check_is_not_paid_for_twice(folder, teacher):
    for stage in ("synthesize", "prepare"):
        run_here(folder, stage)
    found, sent = metrics(folder, "synthesize"), len(teacher.requests)
    assert found["tasks"] == 20 and found["funnel"]["second attempt differs"] > 5
    assert sum(found["funnel"].values()) == found["drafts"]
    assert sum(metrics(folder, "prepare")["tasks"].values()) == 20
    for stage in ("generate", "synthesize"):
        run_here(folder, stage)
    assert len(teacher.requests) == sent and metrics(folder, "generate")["accuracy"] == 1
    for stage in ("filter", "sft", "rl", "comas", "comas_audit", "evaluate", "report"):
        run_here(folder, stage)
    page = (folder / "reports/index.html").read_text()
    assert "may flatter" in page and "second attempt differs" in page
    assert metrics(folder, "evaluate")["plain"]["model_labelled"] == 3


def test_more_tasks_keep_the_earlier_ones(folder):
    run_here(folder, "synthesize")
    few = load_tasks(folder / "artifacts/synthesize/tasks.parquet")
    edit(folder, {"synthesize.tasks": 30})
    run_here(folder, "synthesize")
    assert load_tasks(folder / "artifacts/synthesize/tasks.parquet")[:20] == few


def test_try_shows_a_few_tasks_and_the_cost_before_anything_is_made(folder, capsys):
    with chdir(folder):
        try_(count=2)
    out = capsys.readouterr().out
    assert "What is number 1" in out and re.search(r"synthesize +\d+ +20 +[\d,]+ +[\d,]+\.00", out)
    assert not (folder / "artifacts/synthesize").exists()


def test_try_does_not_multiply_the_time_that_a_model_takes_to_load(folder, capsys, monkeypatch):
    opened, chat = set(), Runtime.chat

    async def loading(runtime, model):
        opened.add(model)
        return await chat(runtime, model)

    monkeypatch.setattr(Runtime, "chat", loading)
    clock = SimpleNamespace(monotonic=lambda: 60 * len(opened))
    monkeypatch.setattr("coa_core.commands.trial_synthesis.time", clock)
    with chdir(folder):
        try_(count=2)
    assert opened and re.search(r"synthesize .* 0:00:00", capsys.readouterr().out)


def test_without_data_the_stage_says_what_to_add(folder):
    edit(folder, {"tools.sql": None})
    with pytest.raises(UserError, match="nothing to make tasks from"):
        read_params(folder / "params.yaml")
