"""`coa compare`, on each kind of result."""

import json
import shutil
import subprocess
from contextlib import nullcontext
from pathlib import Path

import polars as pl
import pytest
from ruamel.yaml import YAML

from coa_core.commands.compare import compare as compare_results
from coa_core.data.tables import write_table
from coa_core.system.errors import UserError
from tests.workspace import commit

OUTCOMES = {"1": "right", "0": "wrong", "-": "outage"}
EPISODES = Path("artifacts/evaluate/episodes.parquet")


def rows(model, marks, first=0):
    """Ids are positions, as in a file without any, and questions are numbered from `first`."""
    return [
        {"model": model, "id": str(n), "question": f"q{n + first}\x1b[2J", "outcome": OUTCOMES[m]}
        | {"response": f"<answer>a{m}</answer>", "prompt_tokens": 7, "generated_tokens": 3}
        for n, m in enumerate(marks)
    ]


def saved(name, lines, params=None, encoding="utf-8"):
    lines[0] |= {"params": params} if params else {}
    Path(name).write_text("".join(f"{json.dumps(line)}\n" for line in lines), encoding)
    return name


def finish(marks, steps):
    write_table(pl.DataFrame(rows("sft", "0000") + rows("rl", marks)), EPISODES)
    Path("params.yaml").write_text(f"seed: 0\nrl: {{steps: {steps}}}\n")


@pytest.fixture
def compare(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def printed(a, b, *models):
        capsys.readouterr()
        compare_results(a, b, model=tuple(models))
        return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]

    return printed


def test_eval_outputs_are_paired_by_question_even_when_a_new_row_moved_the_ids(compare):
    a = saved("a.jsonl", rows("sft", "1000-"), {"agent.max_tokens": "64", "seed": "0"})
    b = saved(
        "b.jsonl", rows("rl", "101101", -1), {"agent.max_tokens": "99", "seed": "0"}, "utf-16"
    )
    lines = compare(a, b)
    assert lines[4].startswith("sft -> rl 4 25.0% 50.0% +25.0 points (")
    assert lines[4].endswith(") 2 1 10 -> 10")
    assert "1 tasks of A and 2 of B are left out" in lines[5]
    assert lines[7:10] == ["Params that differ:", "agent.max_tokens: 64 -> 99", ""]
    assert lines[-4:] == [
        "Tasks that B lost (sft -> rl):",
        "1: q0�[2J",
        "A right: a1",
        "B wrong: a0",
    ]


@pytest.mark.parametrize(
    "template",
    [
        "SELECT {} FROM t WHERE " + "a = 1 AND " * 30,
        "step " * 60 + "{}",
        "x " * 99 + "{}" + " y" * 99,
    ],
)
def test_a_changed_task_shows_where_two_long_answers_differ(compare, template):
    a, b = (
        saved(f"{mark}.jsonl", [rows("m", mark)[0] | {"response": template.format(part)}])
        for mark, part in [("1", "COUNT(*)"), ("0", "SUM(price)")]
    )
    right, wrong = compare(a, b)[-2:]
    assert "COUNT(*)" in right and "SUM(price)" in wrong
    assert "…" in right and len(right) < 110


def test_what_cannot_be_compared_is_refused_with_the_cause(compare):
    a = saved("a.jsonl", rows("sft", "10") + rows("rl", "11"))
    for other, cause in [
        (saved("far.jsonl", rows("rl", "10", 9)), "no graded question in common"),
        (saved("plain.jsonl", rows("plain", "10")), "A has sft, rl, and B has plain"),
        (saved("tasks.jsonl", [{"question": "q", "answer": "a"}]), "no row of `coa eval"),
        (".", "Run `dvc repro evaluate`"),
        ("0" * 32, "no mlflow.db"),
    ]:
        with pytest.raises(UserError, match=cause):
            compare(a, other)
    assert compare(a, "plain.jsonl", "rl", "plain")[4].startswith("rl -> plain 2 100.0% 50.0%")


@pytest.mark.slow
def test_revisions_experiments_and_workspaces_give_the_params_that_ran(compare, tmp_path):
    from dvc.repo import Repo

    subprocess.run(["git", "init", "--quiet"], check=True)
    stage = {"cmd": "true", "params": ["seed", "rl"], "outs": [str(EPISODES.parent)]}
    YAML().dump({"stages": {"evaluate": stage}}, Path("dvc.yaml"))
    with Repo.init() as repo:
        finish("1000", 8)
        repo.commit(force=True)
        commit(tmp_path)
        finish("1110", 16)
        repo.commit(force=True)
        repo.experiments.save(name="longer")
    Path("params.yaml").write_text("seed: 1\nrl: {steps: 99}\n")
    for later in ("longer", "."):
        lines = compare("HEAD", later)
        assert lines[4].startswith("sft 4 0.0% 0.0%") and lines[5].startswith("rl 4 25.0% 75.0%")
        assert lines[7:10] == ["Params that differ:", "rl.steps: 8 -> 16", ""]
    with pytest.raises(UserError, match="no file, folder"):
        compare("HEAD", "nothing")
    shutil.rmtree(".dvc/cache")
    with pytest.raises(UserError, match="no results of `evaluate` in DVC's cache"):
        compare("HEAD", ".")


@pytest.mark.parametrize(
    ("before", "after", "passed"),
    [("11110" * 20, "10000" * 20, False), ("10" * 200, "10" * 200, True), ("10", "10", False)],
)
def test_the_gate_passes_only_if_the_interval_rules_out_the_loss(
    compare, capsys, before, after, passed
):
    a, b = saved("a.jsonl", rows("old", before)), saved("b.jsonl", rows("new", after))
    with nullcontext() if passed else pytest.raises(SystemExit, match="1"):
        compare_results(a, b, max_loss=2, as_json=True)
    found = json.loads(capsys.readouterr().out)
    assert (found["passed"], found["n"], found["b"]) == (
        passed,
        len(after),
        after.count("1") / len(after),
    )
