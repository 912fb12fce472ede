"""The stages' options, on a tiny workspace."""

import json
import shutil
from dataclasses import replace
from unittest.mock import AsyncMock

import polars as pl
import pytest

from coa_core.comas.discussion_setup import DiscussionSetup
from coa_core.comas.rewards import solved
from coa_core.data.files.sources import FileSource
from coa_core.data.logs.runs import read_logs
from coa_core.data.tables import load_tasks
from coa_core.distill.teacher.solver import Teacher
from coa_core.rollouts.attempt import Attempt
from coa_core.rollouts.tags import Block
from coa_core.runtime.agents import open_agent
from coa_core.system.errors import UserError
from coa_core.training.validation import Validation
from tests.servers import Response, serve
from tests.tiny import CHATML, save_model, tokenizer
from tests.tiny_pipeline import run_here, weights
from tests.workspace import edit, metrics

pytestmark = pytest.mark.slow


@pytest.fixture
def copy(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "copy")


def table(folder, stage, name):
    return pl.read_parquet(folder / "artifacts" / stage / f"{name}.parquet")


def chat(reply):
    def answer(request):
        text = reply(request.json["messages"][-1]["content"])
        return Response({"choices": [{"message": {"content": text}, "finish_reason": "stop"}]})

    return serve(answer)


@pytest.mark.parametrize(("until_right", "runs", "repeats"), [(True, 12, 0), (False, 18, 6)])
def test_attempts_and_the_funnel_by_domain(copy, monkeypatch, until_right, runs, repeats):
    gold = {task.id: task.answers[0] for task in load_tasks(copy / "artifacts/prepare/sft.parquet")}

    async def second_time_lucky(self, problem, attempt):
        text = gold[problem.id] if attempt else "none"
        tags = ("plan", "think", "reflection", "suggested_answer", "answer")
        return Attempt(f"<answer>{text}</answer>", blocks=[Block(tag, text) for tag in tags])

    monkeypatch.setattr(Teacher, "__call__", second_time_lucky)
    edit(copy, {"generate.attempts": 3, "generate.until_right": until_right})
    edit(copy, {"filter.min_tool_calls": 0})
    run_here(copy, "generate")
    run_here(copy, "filter")
    made, funnel = metrics(copy, "generate"), metrics(copy, "filter")
    assert (made["accuracy"], made["runs"], made["solved"]) == (0, runs, 6)
    assert funnel["reasons"].get("same as an earlier attempt", 0) == repeats
    assert {d: row["kept"] for d, row in funnel["by_domain"].items()} == {
        "code": 1,
        "lookup": 3,
        "math": 2,
    }


def test_imports_are_checked_kept_off_test_questions_trained_on_and_exported(copy):
    leaked = "Who runs the mill?"
    (copy / "quiz.csv").write_text(f"question,answer\n{leaked},Ada\n")
    work = "<clock>now</clock><observation>9</observation><answer>{}</answer>".format
    rows = [
        {"instruction": q, "input": "", "output": work(a)}
        for q, a in [("When?", "9"), (leaked, "1"), ("In words?", "8")]
    ]
    (copy / "afm.json").write_text(json.dumps(rows))
    with chat(
        lambda text: json.dumps({"verdict": "ignored" if "In words" in text else "followed"})
    ) as server:
        source, checker = (
            {"path": "afm.json", "use": "trajectories"},
            {"url": server.url, "model": "m"},
        )
        edit(
            copy,
            {
                "data.files": {"afm": source, "quiz": {"path": "quiz.csv", "use": "test"}},
                "generate.enabled": False,
                "filter.instruction_checker": checker,
            },
        )
        for stage in ("prepare", "generate", "filter", "sft"):
            run_here(copy, stage)
    assert table(copy, "prepare", "duplicates")["id"].to_list() == ["afm/1"]
    assert metrics(copy, "filter")["reasons"] == {"ignored instructions": 1}
    assert table(copy, "filter", "kept")["tools"].to_list() == [["wiki_search", "clock"]]
    assert metrics(copy, "sft")["rows"] == 1
    ((problem, _, blocks, *_),) = read_logs(
        FileSource(path=copy / "artifacts/filter/kept.jsonl", use="trajectories")
    )
    assert (problem.question, "".join(map(str, blocks))) == ("When?", work("9"))


def test_tasks_that_a_model_knows_without_tools_are_left_out(copy):
    known = load_tasks(copy / "artifacts/prepare/rl.parquet")[0]
    with chat(lambda text: known.answers[0] if known.question in text else "no") as server:
        bare = {"samples": 2, "max_pass_rate": 0.3, "model": {"url": server.url, "model": "m"}}
        edit(
            copy,
            {"rl.steps": 1, "rl.selection": {"without_tools": bare, "with_policy": {"samples": 1}}},
        )
        run_here(copy, "rl")
        assert table(copy, "rl", "selection").filter(kept=False)["id"].to_list() == [known.id]
        assert metrics(copy, "rl")["tasks"] == 3
        edit(copy, {"rl.selection.with_policy.min_pass_rate": 0.1})
        with pytest.raises(UserError, match="with_policy keeps none of the 3 tasks"):
            run_here(copy, "rl")


def test_ppo_runs_with_groups_of_one_and_logs_what_users_watch(copy):
    edit(copy, {"rl.advantage": "gae", "rl.group_size": 1, "rl.drop_uniform": False})
    run_here(copy, "rl")
    logged = {"reward", "entropy", "kl", "clip_share", "length", "tool_calls", "truncated_share"}
    assert logged | {"informative_groups", "critic/loss"} <= set(table(copy, "rl", "curve").columns)


@pytest.mark.parametrize(
    "reward",
    ["checked", "no_evaluation", "no_scoring", "shuffled", "majority", "gold"],
)
def test_every_comas_reward_runs_and_only_gold_reads_answers(copy, reward):
    edit(copy, {"comas.reward": reward, "comas.agents": 1, "comas.steps": 1})
    (answers := copy / "artifacts/prepare/comas_gold.parquet").rename(copy / "hidden")
    if reward == "gold":
        with pytest.raises(UserError, match="comas_gold"):
            run_here(copy, "comas")
        (copy / "hidden").rename(answers)
    run_here(copy, "comas")
    assert table(copy, "comas", "curve")["solutions"].to_list() == [2]


def test_agents_imitate_only_where_they_failed_and_another_did_not(copy, monkeypatch):
    async def second_agent_wins(topics, seed):
        whole = {"answer": "a", "blocks": [Block("answer", "a")], "tidy": True}
        return [
            [solved(replace(r, solution=replace(r.solution, **whole)), r.solver) for r in rounds]
            for _, rounds in topics
        ]

    monkeypatch.setattr(DiscussionSetup, "rewarder", lambda *_: second_agent_wins)
    waves = {"protocol": "waves", "rounds": 1}
    edit(copy, {"comas.update": "imitate", "comas.discussion": waves, "comas.steps": 1})
    edit(copy, {"comas.validation": None})
    run_here(copy, "comas")
    assert metrics(copy, "comas")["dev"] == {}
    assert metrics(copy, "comas")["updates_by_agent"] == {"agent0": 1, "agent1": 0}
    assert table(copy, "comas", "curve")["agent0/from_peers"].to_list() == [1]


def test_a_frozen_agent_solves_each_question_once_and_is_not_handed_on(copy, tmp_path, monkeypatch):
    asked = []

    async def solve(teacher, problem, attempt=0):
        asked.append(problem.id)
        return Attempt("<answer>a</answer>", blocks=[Block("answer", "a")])

    monkeypatch.setattr(Teacher, "__call__", solve)
    agents = [{"model": save_model(tmp_path / "peer", width=16), "frozen": True}, {"model": "rl"}]
    edit(copy, {"comas.agents": agents, "comas.reward": "checked", "comas.questions_per_step": 3})
    shutil.rmtree(copy / "artifacts/comas")
    for stage in ("comas", "comas_audit"):
        run_here(copy, stage)
    assert len(asked) == len(set(asked)) == 3 + 2  # two passes over its questions, and dev
    found = metrics(copy, "comas")
    assert (list(found["updates_by_agent"]), found["base_models"]) == (["agent0"], 2)
    assert found["left_out_share"] == 0
    assert set(table(copy, "comas_audit", "solutions")["agent"]) == {0}


def test_copies_of_one_model_are_told_that_they_are_unlikely_to_gain(copy, caplog):
    edit(copy, {"comas.reward": "checked", "comas.steps": 1, "comas.audit_tasks": 0})
    run_here(copy, "comas")
    assert "unlikely to gain" in caplog.text


def test_agents_of_different_bases_and_tokenizers_train_together_and_are_audited(copy, tmp_path):
    other = save_model(tmp_path / "other", "qwen2", width=16)
    tokenizer("Hi. " + CHATML, merges=[("e", "r"), ("t", "h")]).save_pretrained(other)
    agents = [{"model": "rl"}, {"model": other, "full_weights": True, "distilled": True}]
    edit(
        copy, {"comas.agents": agents, "comas.discussion.protocol": "waves", "comas.kl_weight": 0.1}
    )
    shutil.rmtree(copy / "artifacts/comas")
    run_here(copy, "comas")
    run_here(copy, "comas_audit")
    assert min(metrics(copy, "comas")["updates_by_agent"].values()) > 0
    assert {"lora" in name for name in weights(copy, "comas") if name.startswith("agent1")} == {
        False
    }
    assert (
        table(copy, "comas", "curve")
        .select(pl.selectors.ends_with("sampler_gap"))
        .max_horizontal()
        .max()
        < 1e-3
    )
    audit = metrics(copy, "comas_audit")
    assert audit["before"]["n"] == audit["after"]["n"] == 8 and len(audit["dev_accuracy"]) == 2


def test_peers_from_different_shares_and_bases_go_into_comas_and_the_best_is_scored(copy, tmp_path):
    other = save_model(tmp_path / "other", "qwen2", width=16)
    peers = {"a": {"share": [0, 0.5]}, "b": {"share": [0.5, 1], "student": other}}
    agents = [{"model": "sft:a"}, {"model": "sft:b"}]
    changes = {"sft.peers": peers, "comas.agents": agents, "comas.reward": "checked"}
    edit(copy, changes | {"evaluate.models": ["before", "comas"]})
    alone = weights(copy, "sft")
    shutil.rmtree(copy / "artifacts/comas")
    for stage in ("sft", "comas", "comas_audit", "evaluate"):
        run_here(copy, stage)
    sft = metrics(copy, "sft")
    assert sum(peer["rows"] for peer in sft["peers"].values()) == sft["rows"] == 5
    assert alone and all(weights(copy, "sft")[name].equal(tensor) for name, tensor in alone.items())
    assert other in (copy / "artifacts/comas/agent1/adapter_config.json").read_text()
    assert metrics(copy, "evaluate")["comas"]["over_before"]["n"] == 3


def test_comas_stops_when_dev_falls_and_hands_on_the_weights_that_it_got(copy, monkeypatch):
    check = Validation._check

    async def falling(self, step):
        self.grades[0] = [True] * len(self.tasks)
        await check(self, step) if step else self.trainee.learner.save(self.folder / "0")
        return self.scores[step]

    monkeypatch.setattr(Validation, "_check", falling)
    edit(copy, {"comas.steps": 5, "comas.validation": {"every": 2}})
    run_here(copy, "comas")
    comas, start = metrics(copy, "comas"), weights(copy, "rl")
    assert (comas["steps"], comas["collapse"]) == (2, "every agent is clearly worse on dev")
    handed_on = weights(copy, "comas")
    assert comas["updates"] and len(handed_on) == 2 * len(start) > 0
    for name, tensor in handed_on.items():
        assert tensor.equal(start[f"model/{name.partition('/')[2]}"])

    opened = AsyncMock(wraps=open_agent)
    for module in ("runtime.agents", "stages.comas_audit"):
        monkeypatch.setattr(f"coa_core.{module}.open_agent", opened)
    edit(copy, {"evaluate.models": ["rl", "before", "comas"]})
    for stage in ("comas_audit", "evaluate"):
        run_here(copy, stage)
    audit = metrics(copy, "comas_audit")
    assert opened.call_count == 1 and audit["after"] == audit["before"]


def test_scaling_and_the_four_ways_on_chosen_models_and_dev(copy):
    extras = {"scaling": {"samples": 2}, "ways": {"models": ["rl"], "tasks": 1, "max_tokens": 4}}
    edit(copy, {"evaluate": {"models": ["sft", "rl"], "split": "dev"} | extras})
    run_here(copy, "evaluate")
    scores = metrics(copy, "evaluate")
    assert list(scores) == ["sft", "rl"] and scores["rl"]["n"] == 2
    assert list(scores["rl"]["scaling"]["pass_at"]) == ["1", "2"]
    calls = {way: row["calls_per_task"] for way, row in scores["rl"]["ways"].items()}
    assert calls == {"single": 1, "consistency": 6, "dialogue": 2, "debate": 7}
    assert 0 < scores["rl"]["uncached_tokens_per_task"] < scores["rl"]["prompt_tokens_per_task"]


def test_reworded_tasks_are_scored_apart_and_only_for_trained_models(copy):
    edit(copy, {"data.splits.reworded": 2, "evaluate.models": ["plain", "sft"]})
    for stage in ("prepare", "evaluate"):
        run_here(copy, stage)
    scores = metrics(copy, "evaluate")
    assert (scores["sft"]["n"], scores["sft"]["reworded"]["n"]) == (3, 2)
    assert "reworded" not in scores["plain"]
    assert table(copy, "evaluate", "reworded_sft")["question"][0].startswith("Name the ")


def test_a_choice_question_in_test_is_left_out_of_training_whatever_its_shuffle(copy):
    def write(name, numbers):
        rows = [{"question": f"Q{n}?", "options": list("wxyz"), "answer": "A"} for n in numbers]
        (copy / name).write_text(json.dumps(rows))
        return name

    files = {
        "train": {"path": write("train.json", range(20)), "use": "train"},
        "test": {"path": write("test.json", range(6)), "use": "test"},
    }
    edit(copy, {"data.files": files})
    run_here(copy, "prepare")
    assert metrics(copy, "prepare")["duplicates"] == 6
    asked, graded = (table(copy, "prepare", name)["question"] for name in ("comas", "comas_gold"))
    assert asked.equals(graded)
