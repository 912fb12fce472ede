"""`coa eval` scores no question that a model was trained on, and searches no old passage."""

import json
from pathlib import Path

import polars as pl
import pytest

from coa_core.data.tables import load_tasks, read_table
from tests.commands import conftest
from tests.tiny_pipeline import run_here
from tests.workspace import edit

pytestmark = pytest.mark.slow
coa = conftest.coa


def artifacts():
    return {path: path.is_file() and path.read_bytes() for path in Path("artifacts").rglob("*")}


def test_only_new_questions_are_scored_for_a_checkpoint_and_for_its_export(coa, caplog):
    of_sft = read_table(Path("artifacts/filter/kept.parquet"))["question"][0]
    of_rl = load_tasks(Path("artifacts/prepare/rl.parquet"))[0].question
    new = ["Who built the mill?", "Who runs the ferry?"]
    questions = [of_sft, new[0], of_rl, new[1]]
    pl.DataFrame({"question": questions, "answer": "Ada"}).write_csv("mixed.csv")
    coa("export", "exported", "--model", "rl")

    for model, scored in [("rl", new), ("exported", new), ("sft", questions[1:])]:
        caplog.clear()
        printed = coa("eval", "mixed.csv", "--model", model, "--out", "rows.jsonl").out
        assert pl.read_ndjson("rows.jsonl")["question"].to_list() == scored
        assert json.loads(printed.splitlines()[-1])["n"] == len(scored)
        assert f"trained on {4 - len(scored)} of the 4 tasks" in caplog.text


def test_an_edited_corpus_is_searched_at_once_and_no_artifact_changes(coa):
    def transcript():
        coa("eval", "quiz.csv", "--model", "plain", "--out", "rows.jsonl")
        return pl.read_ndjson("rows.jsonl")["transcript"].item()

    old, new = "The mill was built by Ada Venn.", "The mill was built by Ivo Holm."
    Path("quiz.csv").write_text("question,answer\nWho built the mill?,Ivo Holm\n")
    Path("mill.txt").write_text(old)
    files = {
        "quiz": {"path": "quiz.csv", "use": "test"},
        "pages": {"path": "mill.txt", "use": "corpus"},
    }
    edit(Path(), {"data.files": files})
    run_here(Path(), "prepare")
    before = artifacts()
    assert old in transcript()

    Path("mill.txt").write_text(new)
    shown = transcript()
    assert new in shown and old not in shown
    assert artifacts() == before
