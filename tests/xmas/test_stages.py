"""The two X-MAS stages, with scripted models of known skills behind chat endpoints."""

import asyncio
import json
import random
import re
import shutil
from contextlib import chdir
from pathlib import Path

import httpx
import polars as pl
import pytest

from coa_core.api import open_assistant
from coa_core.commands.workspace import init
from coa_core.evaluation import sample_size
from coa_core.evaluation.intervals import wilson
from coa_core.models.engine.backend import TorchBackend
from coa_core.models.remote.model_list import read_model_list
from coa_core.params import read_params
from coa_core.rollouts.agent import Agent
from coa_core.runtime.resources import open_runtime
from coa_core.serving.endpoint import Limits, make_app
from coa_core.system.digests import digest, digest_of
from coa_core.system.errors import UserError
from coa_core.system.store import Store
from coa_core.types import Sampling
from coa_core.xmas.members import open_members
from tests.servers import Response, serve
from tests.tiny import save_model
from tests.tiny_pipeline import run_here
from tests.workspace import edit, metrics

pytestmark = pytest.mark.slow
TEAMS = ["proto", "debate", "agentverse", "dylan"]


def play(model, text, seed):
    """Task n's answer is `gold n`. Each model does one thing well, and is poor at the rest."""
    domain, number = re.match(r"(\w+) (\d+)", text).groups()
    gold, luck = f"<answer>gold {number}</answer>", random.Random(seed).random()
    wrong = f"<answer>guess {seed}</answer>"
    if model.startswith("twin"):  # equal in skill, but each with luck of its own
        lucky = random.Random(f"{model} {seed} {text}").random() < 0.5
        if "Proposed:" in text:
            return "Correct." if lucky else "Incorrect."
        return "1. helper" if "numbered list" in text else gold if lucky else wrong
    if "numbered list" in text:
        return "1. oracle" if model == "planner" else "No."
    if "Proposed:" in text:
        return "Correct." if model == "critic" and gold in text else "Incorrect."
    if "Weigh the candidates" in text:
        return gold if model == "merger" and gold in text else wrong
    if "Draft:" in text:
        return gold if model == "editor" else wrong
    if "Your role: oracle" in text:
        return gold
    return (
        gold if luck < (0.7 if model == domain else 0.3 if model == "merger" else 0.02) else wrong
    )


def answer(request):
    body = request.json
    text = play(body["model"], body["messages"][-1]["content"], body["seed"])
    cut = body["model"] == "mute"
    choice = {
        "message": {"content": "" if cut else text},
        "finish_reason": "length" if cut else "stop",
    }
    return Response({"choices": [choice], "usage": {"prompt_tokens": 9, "completion_tokens": 1}})


@pytest.fixture(scope="module")
def server():
    with serve(answer) as started:
        yield started


def workspace(folder, pool, changes=(), size=24):
    init(folder, "xmas")
    rows = [
        {"question": f"{domain} {n}", "answer": f"gold {n}", "domain": domain}
        for domain in ("law", "art")
        for n in range(size)
    ]
    pl.DataFrame(rows).write_csv(folder / "tasks.csv")
    sizes = {"data.splits.test": size, "data.splits.dev": size, "xmas_design.max_votes": 16}
    files = {"data.files": {"mine": {"path": "tasks.csv", "use": "train"}}}
    edit(folder, sizes | files | {"xmas.pool": pool, "xmas.helpers": []} | dict(changes))
    for stage in ("prepare", "generate", "filter", "sft", "rl", "comas", "comas_audit", "evaluate"):
        run_here(folder, stage)
    return folder


def endpoints(server, *names):
    return {name: {"url": server.url, "model": name} for name in names}


@pytest.fixture(scope="module")
def planted(server, tmp_path_factory):
    pool = endpoints(server, "law", "art", "merger", "critic", "editor", "planner", "mute")
    custom = {"mine": {"path": "plugins.teams:second_opinion"}}
    folder = workspace(
        tmp_path_factory.mktemp("planted"),
        pool,
        {"xmas_design.custom": custom, "xmas_design.cascade_steps": 0},
    )
    for stage in ("xmas_bench", "xmas_design", "report"):
        run_here(folder, stage)
    return folder


@pytest.fixture
def copy(planted, tmp_path):
    return shutil.copytree(planted, tmp_path / "copy")


def test_the_planted_assignment_is_recovered_and_the_mixed_team_wins(planted):
    design = metrics(planted, "xmas_design")
    skills = {
        "planning": "planner",
        "evaluation": "critic",
        "revise": "editor",
        "aggregation": "merger",
    }
    for domain in ("law", "art"):
        assert design["proto"]["roles"][domain] == skills | {"qa": domain}
    assert set(design) == {*TEAMS, "mine", "single"}
    outcomes = pl.read_csv(planted / "artifacts/xmas_design/outcomes.csv")
    for name, row in design.items():
        right = outcomes.filter(model=name)["correct"].sum()
        found = row["accuracy"], row["ci_low"], row["ci_high"]
        assert found == pytest.approx((right / 24, *wilson(right, 24)))
    assert design["proto"]["wins"] and not design["proto"]["finalist"]
    assert design["mine"]["saved"]  # On dev it is as accurate, and cheaper.
    assert list(design["proto"]["by_pool_size"]) == ["1", "2", "4", "7"]
    assert "24 test questions are too few" in (planted / "reports/index.html").read_text()


def test_always_wrong_is_no_better_than_chance_in_balanced_accuracy(planted):
    grid = pl.read_parquet(planted / "artifacts/xmas_bench/grid.parquet").filter(
        function="evaluation"
    )
    assert grid.filter(model="law")["accuracy"].mean() > 0.6
    assert set(grid.filter(model="law")["balanced_accuracy"].drop_nulls()) == {0.5}
    assert set(grid.filter(model="critic")["balanced_accuracy"].drop_nulls()) == {1.0}


def test_e7_truncation_is_reported_and_stays_in_the_denominator(planted):
    cells = pl.read_parquet(planted / "artifacts/xmas_bench/grid.parquet").filter(model="mute")
    assert set(cells["n", "truncated", "accuracy"].rows()) == {(12, 12, 0)}


def test_e9_every_team_stands_beside_a_vote_that_spends_as_much(planted):
    design = metrics(planted, "xmas_design")
    one = design.pop("single")["tokens_per_task"]
    assert set(design) == {*TEAMS, "mine"}
    for row in design.values():
        assert 0 <= row["voting"]["tokens_per_task"] - row["tokens_per_task"] < one
        assert row["cost_matched"]


def test_e9_a_vote_that_is_capped_below_the_teams_cost_is_marked(copy, monkeypatch):
    monkeypatch.setattr(sample_size, "FEWEST_TASKS", 1)
    edit(copy, {"xmas_design.max_votes": 2, "xmas_design.teams": ["debate"]})
    for stage in ("xmas_design", "report"):
        run_here(copy, stage)
    assert not metrics(copy, "xmas_design")["debate"]["cost_matched"]
    assert "raise max_votes" in (copy / "reports/index.html").read_text()


async def test_the_saved_team_answers_new_questions(planted):
    with chdir(planted):
        async with open_assistant("team") as team:
            found = await team.ask("law 77", domain="law")
    assert found.text == "gold 77" and "[aggregation: merger]" in found.transcript


def test_with_identical_models_no_winner_is_declared(server, tmp_path):
    folder = workspace(tmp_path, endpoints(server, "twin a", "twin b", "twin c"), size=12)
    run_here(folder, "xmas_bench")
    run_here(folder, "xmas_design")
    design = metrics(folder, "xmas_design")
    # The bench picks by luck, so the teams really are mixed, and some score above their rival.
    assert all(len({m for r in design[t]["roles"].values() for m in r.values()}) > 1 for t in TEAMS)
    assert any(design[t]["accuracy"] > design[t]["one_model"]["accuracy"] for t in TEAMS)
    assert {design[name]["over_one_model"]["verdict"] for name in TEAMS} == {"no clear difference"}
    assert design["single"]["saved"]


@pytest.fixture(scope="module")
def searched(server, tmp_path_factory):
    """`law` and `art` are each right in 70% of their own domain, at a tenth of `merger`'s size."""
    changes = {"xmas.sizes": {"law": 1, "art": 1, "merger": 10}, "xmas_bench.items_per_cell": 4}
    changes |= {"xmas_design": {"teams": ["debate"], "team_questions": 0, "max_votes": 3}}
    pool = endpoints(server, "law", "art", "merger")
    folder = workspace(tmp_path_factory.mktemp("searched"), pool, changes, size=80)
    before = len(server.requests)
    for stage in ("xmas_bench", "xmas_design", "report"):
        run_here(folder, stage)
    return folder, [request.json for request in server.requests[before:]]


def test_the_search_finds_the_specialists_and_only_finalists_see_test(searched):
    folder, requests = searched
    design, search = (
        metrics(folder, "xmas_design"),
        pl.read_parquet(folder / "artifacts/xmas_design/search.parquet"),
    )
    (chosen,) = (name for name, row in design.items() if row["saved"])
    assert chosen.startswith("cascade_") and design[chosen]["verdict"] == "better"
    assert design[chosen]["cost_per_task"] == design["single"]["cost_per_task"] == 20
    assert design[chosen]["answered_by"] == {"law": 0.5, "art": 0.5}
    page = (folder / "reports/index.html").read_text()
    assert "For law it asks law." in page and "too few to choose by" in page
    assert set(design[chosen]["by_domain"]) == {"law", "art"}
    assert set(design) == {*search.filter("finalist")["system"], "single"}
    assert search.filter(system=chosen)["n"][0] == 80
    assert len({json.dumps(body) for body in requests}) == len(requests)  # the rest were replayed
    outcomes = pl.read_csv(folder / "artifacts/xmas_design/outcomes.csv")
    assert outcomes.filter(model="chosen")["correct"].mean() == design[chosen]["accuracy"]


def test_no_system_above_the_ceiling_is_a_finalist(searched, tmp_path):
    folder = shutil.copytree(searched[0], tmp_path / "copy")
    edit(folder, {"xmas_design.max_cost_ratio": 1})
    run_here(folder, "xmas_design")
    search = pl.read_parquet(folder / "artifacts/xmas_design/search.parquet")
    assert search.filter("finalist")["cost_per_task"].to_list() == [20]
    assert search.filter(system="debate")["n"].to_list() == [16]


async def test_the_served_system_needs_no_domain_and_says_who_answered(searched):
    with chdir(searched[0]):
        async with open_assistant("team") as team:
            transport = httpx.ASGITransport(make_app(team, "team", None, Limits()))
            async with httpx.AsyncClient(
                transport=transport, base_url="http://localhost"
            ) as client:
                for domain in ("law", "art"):
                    body = {"messages": [{"role": "user", "content": f"{domain} 777"}]}
                    reply = (await client.post("/v1/chat/completions", json=body)).json()
                    assert reply["choices"][0]["message"]["member"] == domain


def test_a_ceiling_trades_skill_for_price_and_written_roles_stand(copy):
    names = list(metrics(copy, "xmas_bench"))
    prices = {name: {"input": 0, "output": 1e8 if name == "law" else 1e6} for name in names}
    settings = {"questions": 2, "teams": ["debate"], "roles": {"art": {"aggregation": "critic"}}}
    edit(copy, {"xmas.prices": prices, "xmas_design": settings | {"max_cost": 10}})
    run_here(copy, "xmas_bench")
    run_here(copy, "xmas_design")
    debate = metrics(copy, "xmas_design")["debate"]
    assert debate["roles"]["law"] == {"qa": "merger", "aggregation": "merger"}
    assert debate["roles"]["art"] == {"qa": "art", "aggregation": "critic"}
    assert debate["cost_per_task"] == 7
    edit(copy, {"xmas_design.max_cost": 6})
    with pytest.raises(UserError, match="may cost 7"):
        run_here(copy, "xmas_design")


def test_adding_a_model_from_the_authors_list_runs_only_it_and_stores_no_key(copy, server):
    replica = {"model_name": "new", "model_url": server.url, "api_key": "sk-secret"}
    listed = {"model_dict": {"new": {"model_list": [replica], "max_workers_per_model": 2}}}
    (copy / "plugins/model_lists/models.json").write_text(json.dumps(listed))
    edit(copy, {"xmas.model_list": "plugins/model_lists/models.json"})
    before = len(server.requests)
    run_here(copy, "xmas_bench")
    sent = {(r.json["model"], r.headers["Authorization"]) for r in server.requests[before:]}
    assert sent == {("new", "Bearer sk-secret"), ("mute", None)}  # An empty reply is not cached.
    holders = [f.name for f in copy.rglob("*") if f.is_file() and b"sk-secret" in f.read_bytes()]
    assert holders == ["models.json"]


@pytest.mark.parametrize(
    "text",
    [
        '{"model_dict": {"a": {"model_list": [{"api_key": "sk-secret"}]}}}',
        '{"model_dict": {"a": {"model_list": [{"model_name": "m", "model_url": "sk-secret"}]}}}',
        '{"api_key": "sk-secret",}',
    ],
)
def test_a_faulty_model_list_is_named_and_never_quoted(tmp_path, text):
    (path := tmp_path / "list.json").write_text(text)
    with pytest.raises(UserError, match=r"list\.json") as error:
        read_model_list(path)
    assert "sk-secret" not in str(error.value)


def test_e8_local_results_follow_the_weights_and_one_model_is_loaded_at_a_time(
    tmp_path, monkeypatch
):
    pool = {name: save_model(tmp_path / name, seed=seed) for seed, name in enumerate("ab")}
    changes = {"xmas.resident": 1, "xmas.max_tokens": 4, "xmas.helpers": ["a"]}
    folder, asked, loaded = workspace(tmp_path / "w", pool, changes, size=2), set(), []
    start, sample, close = TorchBackend.__init__, TorchBackend.sample, TorchBackend.close

    def started(self, base, *rest):
        assert not loaded
        loaded.append(base)
        start(self, base, *rest)

    monkeypatch.setattr(TorchBackend, "__init__", started)
    monkeypatch.setattr(TorchBackend, "sample", lambda *args: asked.add(*loaded) or sample(*args))
    monkeypatch.setattr(TorchBackend, "close", lambda self: loaded.clear() or close(self))

    def bench():
        asked.clear()
        shutil.rmtree(folder / ".coa" / "resume", ignore_errors=True)
        run_here(folder, "xmas_bench")
        answers = pl.read_parquet(folder / "artifacts/xmas_bench/answers.parquet")
        return answers.filter(model="b")["response"].to_list(), set(asked)

    first, ran = bench()
    assert ran == set(pool.values())
    save_model(tmp_path / "b", seed=7)
    second, ran = bench()
    assert second != first and ran == {pool["b"]}
    save_model(tmp_path / "b", seed=1)
    assert bench() == (first, set())


@pytest.mark.parametrize("suffix", ["", ":int8"])
async def test_an_exported_agent_is_a_trained_member_with_its_tools(tmp_path, monkeypatch, suffix):
    exported = Path(save_model(tmp_path / "exported"))
    (exported / "coa_agent.json").write_text('{"distilled": true, "system": "Be kind."}')
    pool, agents = {"a": f"{exported}{suffix}"}, []
    folder = await asyncio.to_thread(workspace, tmp_path / "w", pool, size=2)
    reply = Agent.reply
    monkeypatch.setattr(Agent, "reply", lambda *args: agents.append(args[0]) or reply(*args))
    with chdir(folder):
        params = read_params()["xmas_bench"]
        async with open_runtime(params, "torch") as runtime:
            members = await open_members(params, runtime, ["a"])
            await members["a"].reply([{"role": "user", "content": "Who?"}], Sampling(2))
    assert [(agent.distilled, agent.settings.system) for agent in agents] == [(True, "Be kind.")]


def test_what_a_local_member_replied_in_0_3_0_still_counts(tmp_path, tiny):
    changes = {"xmas.max_tokens": 4, "xmas.helpers": ["a"]}
    folder = workspace(tmp_path, {"a": tiny()}, changes, size=2)

    async def ask():
        params = read_params()["xmas_bench"]
        identity = ["0.2.0", digest_of(Path(tiny())), {"dtype": params.hardware.dtype}, 4096]
        sampling = {"max_tokens": 4, "temperature": 0.5, "stop": [], "seed": 0}
        name = digest([identity, asked := [{"role": "user", "content": "Who?"}], sampling])
        reply = {"text": "Ola", "prompt_tokens": 9, "generated_tokens": 1, "truncated": False}
        Store(Path(".coa/cache/replies/cache.sqlite")).put([(name, json.dumps(reply).encode())])
        async with open_runtime(params, "torch") as runtime:
            members = await open_members(params, runtime, ["a"])
            return await members["a"].reply(asked, Sampling(4, 0.5)), runtime.host.loaded

    with chdir(folder):
        reply, loaded = asyncio.run(ask())
    assert (reply.text, loaded) == ("Ola", set())
