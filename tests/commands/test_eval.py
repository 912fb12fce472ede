"""`coa eval`, and the baselines in the `evaluate` stage."""

import json
import shutil
from collections import Counter
from pathlib import Path

import polars as pl
import pytest
from safetensors.torch import load_file, save_file

from coa_core.data.tables import write_table, write_tasks
from coa_core.data.world import build_world
from coa_core.distill.teacher.solver import Teacher
from coa_core.evaluation.plain import PlainSolver
from coa_core.rollouts.agent import Agent
from coa_core.rollouts.attempt import Attempt
from coa_core.rollouts.tags import Block
from tests.tiny_pipeline import outputs, run_here
from tests.workspace import edit, metrics

pytestmark = pytest.mark.slow


@pytest.fixture
def sums(tmp_path):
    (path := tmp_path / "sums.csv").write_text("question,answer\n1+1?,2\n2+2?,4\n3+3?,6\n")
    return str(path)


@pytest.mark.parametrize("model", ["sft", "plain", "teacher", "team"])
def test_eval_scores_any_model_on_a_file_and_touches_no_stage(coa, sums, model):
    before = outputs(Path(), "evaluate")
    printed = coa("eval", sums, "--model", model, "--limit", "2", "--out", "new/rows.jsonl").out
    scores = json.loads(printed.splitlines()[-1])
    rows = list(map(json.loads, Path("new/rows.jsonl").read_text().splitlines()))
    assert [row["question"] for row in rows] == ["1+1?", "2+2?"] and scores["n"] == 2
    assert scores["ci_low"] <= scores["accuracy"] <= scores["ci_high"]
    spent = sum(row["prompt_tokens"] + row["generated_tokens"] for row in rows)
    assert scores["tokens_per_task"] == spent / 2 > 0
    assert outputs(Path(), "evaluate") == before


def test_eval_needs_no_stage_and_indexes_the_corpus_itself(coa, sums):
    shutil.rmtree("artifacts")
    assert "Nothing is trained" in coa("eval", sums, status=2).err
    assert json.loads(coa("eval", sums, "--model", "plain").out.splitlines()[-1])["n"] == 3
    assert [*Path(".coa/cache/index").glob("*/meta.json")] and not Path("artifacts").exists()


def test_eval_takes_a_prepared_split_as_it_is(coa):
    tasks = build_world(0, {"dev": 20})[0]["dev"]
    code = [task for task in tasks if task.tests][:2]
    write_tasks([*code, *tasks[:1]], split := Path("artifacts/prepare/dev.parquet"))
    coa("eval", str(split), "--model", "plain", "--limit", "2", "--out", "rows.jsonl")
    rows = pl.read_ndjson("rows.jsonl")["id", "question", "kind"].rows()
    assert rows == [(task.id, task.question, "code") for task in code]


def test_eval_refuses_before_any_work_what_would_lose_it(coa, sums):
    assert "would overwrite" in coa("eval", sums, "--out", sums, status=2).err
    assert "Cannot write" in coa("eval", sums, "--out", "artifacts", status=2).err
    assert "needs a judge" in coa("eval", sums, "--kind", "judged", status=2).err


def test_base_brings_plain_and_the_teachers_get_a_few_tasks_of_each_domain(coa):
    split = Path("artifacts/prepare/test.parquet")
    write_table(pl.read_parquet(split).with_columns(domain=pl.Series(["a", "a", "b"])), split)
    models = ["base", "teacher", "teacher_plain", "sft"]
    edit(Path(), {"evaluate.models": models, "evaluate.teacher_tasks": 1})
    run_here(Path(), "evaluate")
    scores = metrics(Path(), "evaluate")
    sizes = {"base": 3, "plain": 3, "teacher": 2, "teacher_plain": 2, "sft": 3}
    assert {name: row["n"] for name, row in scores.items()} == sizes
    assert scores["sft"]["over_teacher"]["n"] == 2 and scores["sft"]["over_baseline"]["n"] == 3
    outcomes = pl.read_csv("artifacts/evaluate/outcomes.csv")
    for name, row in scores.items():
        means = outcomes.filter(model=name)["correct", "cost"].mean().row(0)
        assert means == pytest.approx((row["accuracy"], row["tokens_per_task"]))
    run_here(Path(), "report")
    assert "teacher_plain" in Path("reports/index.html").read_text()


@pytest.fixture
def made(monkeypatch):
    """The kind of solver behind each attempt that did not come from a cache."""
    counts = Counter()

    def counting(name, original):
        return lambda *args, **options: counts.update([name]) or original(*args, **options)

    for kind, method in [(Teacher, "__call__"), (PlainSolver, "__call__"), (Agent, "run")]:
        monkeypatch.setattr(kind, method, counting(kind.__name__, getattr(kind, method)))
    return counts


def test_only_the_models_that_changed_are_scored_again_in_a_copy_too(coa, made, tmp_path):
    def rerun(folder, changes=()):
        made.clear()
        shutil.rmtree(folder / ".coa/resume", ignore_errors=True)
        edit(folder, dict(changes))
        run_here(folder, "evaluate")
        return dict(made)

    models = {"evaluate.models": ["base", "teacher", "teacher_plain", "sft"]}
    # Here the student is the teacher's model, so `plain` and `teacher_plain` are one.
    assert rerun(Path(), models) == {"Teacher": 3, "PlainSolver": 3, "Agent": 6}
    moved = shutil.copytree(Path(), tmp_path / "moved")
    assert rerun(moved, {"sampler.max_batch": 2}) == {}
    assert outputs(moved, "evaluate") == outputs(Path(), "evaluate")
    adapter = moved / "artifacts/sft/model/adapter_model.safetensors"
    save_file({name: 2 * each for name, each in load_file(adapter).items()}, adapter)
    assert rerun(moved) == {"Agent": 3}
    assert rerun(moved, {"evaluate.plain_tokens": 5}) == {"PlainSolver": 3}
    assert rerun(moved, {"agent.max_tool_calls": 1}) == {"Agent": 6}
    assert rerun(moved, {"teacher.max_plans": 2}) == {"Teacher": 3}


def test_eval_shares_the_stages_runs_and_regrades_them(coa, made):
    edit(Path(), {"evaluate.models": ["teacher"]})
    run_here(Path(), "evaluate")
    tasks = pl.read_parquet("artifacts/prepare/test.parquet").filter(pl.col("kind") != "code")
    tasks.select("question", "kind", answer=pl.lit("7")).write_csv("again.csv")
    scores = json.loads(coa("eval", "again.csv", "--model", "teacher").out.splitlines()[-1])
    assert scores["n"] == len(tasks) > 0 and made == {"Teacher": 3}


def test_the_teachers_unreadable_replies_and_its_double_check_are_recorded(coa, monkeypatch):
    async def teach(self, problem, attempt=0):
        blocks = [Block("double_check", "Score: 4")]
        return Attempt("<answer>7</answer>", blocks=blocks, fallbacks=["orchestrator"] * 2)

    monkeypatch.setattr(Teacher, "__call__", teach)
    edit(Path(), {"evaluate.models": ["teacher"]})
    run_here(Path(), "evaluate")
    scores = metrics(Path(), "evaluate")["teacher"]
    assert scores["unreadable"] == {"orchestrator": 6} and scores["double_check_auroc"]["n"] == 3
