"""`coa eval`, and the baselines in the `evaluate` stage."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest

from coa_core.data.tables import write_table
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


def test_eval_needs_no_stage_and_says_when_nothing_can_search(coa, sums, caplog):
    shutil.rmtree("artifacts")
    assert "Nothing is trained" in coa("eval", sums, status=2).err
    assert json.loads(coa("eval", sums, "--model", "plain").out.splitlines()[-1])["n"] == 3
    assert "no search index" in caplog.text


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
