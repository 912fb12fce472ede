"""`coa try`, `show` and `report`, and the doctor's run of the teacher."""

import re
import shutil
from pathlib import Path

import polars as pl
import pytest

from coa_core.commands.trial import OrderedPrinter
from coa_core.data.tables import write_table
from coa_core.distill.teacher.solver import Teacher
from coa_core.rollouts.attempt import Attempt
from coa_core.rollouts.episode import Usage
from coa_core.rollouts.tags import Block
from coa_core.stages import STAGES
from tests.tiny_pipeline import run_here
from tests.workspace import edit

pytestmark = pytest.mark.slow
ENDPOINT = {"url": "http://127.0.0.1:9/v1", "model": "m"}  # never called
SFT = Path("artifacts/prepare/sft.parquet")


@pytest.fixture
def scripted(coa, monkeypatch):
    """A teacher that answers 7, at 1,000 prompt tokens for `hard` and 100 for `easy` tasks."""

    async def teach(self, problem, attempt=0, on_block=lambda block: None):
        texts = {"plan": "Add.\x1b[2J", "code": "print(3 + 4)", "observation": "7", "think": "7."}
        texts |= {"reflection": "Done.", "double_check": "4", "answer": "7"}
        blocks = [Block(*pair) for pair in texts.items()]
        for block in blocks:
            on_block(block)
        usage = Usage(1000 if problem.domain == "hard" else 100, 50, 10, 5)
        return Attempt("<answer>7</answer>", False, usage, "", blocks)

    monkeypatch.setattr(Teacher, "__call__", teach)
    changed = {"domain": ["easy"] * 5 + ["hard"], "answers": [["7"]] * 5 + [["8"]]}
    tasks = pl.read_parquet(SFT).with_columns(
        **pl.DataFrame(changed).to_dict(), kind=pl.lit("math")
    )
    write_table(tasks, SFT)
    edit(Path(), {"teacher.model": ENDPOINT, "evaluate.models": ["rl"]})


def line(text, start):
    return next(" ".join(each.split()) for each in text.splitlines() if each.startswith(start))


def test_later_runs_wait_while_the_first_streams():
    out, seen = OrderedPrinter(3), []
    for run, text, last in [(1, "b1", False), (0, "a1", False), (2, "c1", True)]:
        out.print(run, lambda text=text: seen.append(text), last)
    assert seen == ["a1"]
    out.print(0, lambda: seen.append("a2"), last=True)
    assert seen == ["a1", "a2", "b1"]
    out.print(1, lambda: seen.append("b2"), last=True)
    assert seen == ["a1", "a2", "b1", "b2", "c1"]


def test_try_gives_each_verdict_and_weighs_the_domains_by_their_size(coa, scripted):
    shown = coa("try", "-n", "2").out
    assert re.findall("=> filter +(.*)", shown) == ["kept", "dropped: wrong answer"]
    assert "wrong; the gold answer is 8" in shown and "\x1b" not in shown
    assert "generate gives 5 trajectories" in shown
    assert line(shown, "generate").startswith("generate 6 30 1,500 300 60 unknown 0:00:")


def test_try_prices_from_the_endpoint_or_the_pool_and_counts_further_attempts(coa, scripted):
    price = {"input": 1000, "output": 10_000}
    edit(Path(), {"xmas.pool.m": ENDPOINT, "xmas.prices.m": price})
    assert " 1,500 300 60 2.10 " in line(coa("try", "-n", "2").out, "generate")
    dearer = ENDPOINT | {"price": price | {"input": 2000}}
    edit(Path(), {"teacher.model": dearer, "generate.attempts": 2, "generate.until_right": False})
    assert line(coa("try", "-n", "2").out, "generate").startswith(
        "generate 12 60 3,000 600 120 7.20"
    )


def test_show_filters_by_drop_reason_before_the_stage_has_ended(coa, scripted):
    Path("metrics/generate.json").unlink()
    assert "has not finished an episode" in coa("show", "generate").out
    run_here(Path(), "generate")
    ended = coa("show", "generate", "--reason", "wrong answer").out
    assert ended.startswith("generate has 6 episodes, of which 1 match")
    assert ended.count("print(3 + 4)") == 1 and "\x1b" not in ended
    Path("metrics/generate.json").unlink()
    Path("artifacts/generate/trajectories.parquet").write_bytes(b"PAR1")  # as while it is written
    running = coa("show", "generate", "--reason", "wrong answer").out
    assert running == ended.replace("episodes,", "episodes so far (it has not finished),")


def test_show_reads_every_stage_that_has_episodes(coa):
    run_here(Path(), "filter")
    for stage in ("filter", "rl", "comas_audit", "evaluate", "xmas_bench", "xmas_design"):
        assert coa("show", stage, "-n", "1").out.count("\n  question ") == 1
    assert "of which 3 match" in coa("show", "evaluate", "--model", "plain").out
    assert "plain 3" in coa("show", "evaluate", "--model", "nobody").out
    assert "have no reason" in coa("show", "evaluate", "--reason", "x", status=2).err
    assert "stores no episodes" in coa("show", "sft", status=2).err


@pytest.mark.parametrize("running", ["generate", "filter", "xmas_design"])
def test_a_report_holds_what_has_finished_and_names_the_rest(coa, running):
    for stage in STAGES[STAGES.index(running) :]:
        Path(f"metrics/{stage}.json").unlink(missing_ok=True)
        shutil.rmtree(f"artifacts/{stage}", ignore_errors=True)
    for stage in ("sft", "rl", "comas"):  # Their plots take the most time.
        Path(f"artifacts/{stage}/curve.parquet").unlink(missing_ok=True)
    assert re.search(f"have not finished: .*{running}", coa("report").out)
    page = Path("reports/index.html").read_text()
    assert ("the teacher got" in page) == (running != "generate")
    assert ("No score is shown" in page) == ("tasks a cell" in page) == (running == "xmas_design")
