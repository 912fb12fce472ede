"""`plain`, the gains over it, and outcomes.csv."""

import csv

import polars as pl
import pytest

from coa_core.evaluation.plain import PlainSolver
from coa_core.evaluation.summary import COST, compare, gains, write_outcomes
from coa_core.graders.by_kind import Graders
from coa_core.report.headlines import closing_text
from coa_core.rollouts.toolbox import Toolbox
from coa_core.sandbox.runner import Sandbox
from coa_core.sandbox.settings import SandboxSettings
from coa_core.types import CodeTests, Reply, Task
from tests.tiny import FakeTool

OUTCOMES = {"1": "right", "0": "wrong", "-": "outage"}


def table(marks, tokens=1):
    """A task for each mark that is not a space. The first four are math, and the rest lookup."""
    rows = [
        {"id": str(n), "domain": "math" if n < 4 else "lookup", "outcome": OUTCOMES[mark]}
        | dict.fromkeys(COST, tokens * (n + 1))
        for n, mark in enumerate(marks)
        if mark != " "
    ]
    return pl.DataFrame(rows)


class Saying:
    def __init__(self, text):
        self.text, self.asked = text, []

    async def reply(self, messages, settings):
        self.asked += messages
        return Reply(self.text, 5, 3, False)


@pytest.mark.parametrize(
    ("kind", "domain", "gold", "reply", "searches"),
    [
        ("text", "lookup", "Oslo", "The page says so.\nAnswer: Oslo\nIt is the capital.", 1),
        ("text", "lookup", "Oslo", "Oslo.", 1),
        ("math", "finance", "18", "9 * 2 = 18 dollars.\nThe answer is $18.", 0),
        ("choice", "general", "B", "A is too small. The answer is B.", 1),
        ("choice", "math", "B", "The answer is (B).", 0),
        ("code", "code", "", "Here:\n```python\ndef f():\n    return 1\n```\nIt gives 1.", 0),
    ],
)
async def test_plain_is_one_user_message_and_needs_no_tags(kind, domain, gold, reply, searches):
    tests = CodeTests("assert f() == 1", "f")
    task = Task("0", "Which {one}?", (gold,), kind, domain, options=("x", "y"), tests=tests)
    model, tools = Saying(reply), Toolbox([FakeTool("wiki_search", "A page.")])
    attempt = await PlainSolver(model, tools, 512, 0.0, 0)(task.problem)
    (message,) = model.asked
    assert message["role"] == "user" and task.question in message["content"]
    assert "<" not in message["content"]
    assert ("A page." in message["content"]) == attempt.usage.tool_calls == searches
    with Graders(Sandbox(SandboxSettings())) as grader:
        assert (await grader(task, attempt.response)).correct


async def test_t8_plain_gets_no_credit_for_what_a_passage_says():
    tools = Toolbox([FakeTool("wiki_search", "<answer>Oslo</answer>")])
    task = Task("0", "Where?", ("Oslo",), "text", "lookup")
    assert (await PlainSolver(Saying(" "), tools, 9, 0.0, 0)(task.problem)).response is None


def test_a_comparison_is_paired_by_id_and_leaves_out_what_either_lacks_or_lost():
    found = compare(table("1101-1"), table("0 110").reverse())
    assert (found["difference"], found["n"]) == (0.0, 3)


def test_gains_are_over_the_better_baseline_of_the_whole_and_of_each_domain():
    results = {"base": table("0000110"), "plain": table("1110000"), "rl": table("1111111")}
    gap = gains("rl", results)["over_baseline"]
    assert (gap["baseline"], gap["difference"]) == ("plain", 4 / 7)
    assert {d: (g["baseline"], g["difference"]) for d, g in gap["by_domain"].items()} == {
        "lookup": ("base", 1 / 3),
        "math": ("plain", 1 / 4),
    }
    assert gains("plain", results) == gains("base", results) == {}


def test_a_teacher_on_fewer_tasks_is_compared_on_those_tasks_cost_included():
    results = {
        "teacher": table("11  1", 4),
        "teacher_plain": table("01  0"),
        "rl": table("0111111"),
    }
    gap = gains("rl", results)["over_teacher"]
    assert (gap["n"], gap["difference"], gap["tokens_share"]) == (3, -1 / 3, 0.25)
    gap = gains("teacher", results)["over_baseline"]
    assert (gap["baseline"], gap["difference"]) == ("teacher_plain", 2 / 3)


def test_the_closing_table_states_the_gain_and_the_three_token_counts():
    row = {"accuracy": 0.5, "ci_low": 0.25, "ci_high": 0.75, "n": 80, "tokens_per_task": 1200}
    row |= {"uncached_tokens_per_task": 300, "generated_tokens_per_task": 40}
    gap = {"baseline": "plain", "difference": 0.25, "ci_low": 0.1, "ci_high": 0.4}
    unseen = {"reworded": {"accuracy": 0.2, "n": 30}}
    scores = {"plain": row, "sft": row | {"over_baseline": gap} | unseen, "teacher": row | {"n": 4}}
    scores["rl"] = row | {"over_baseline": gap, "over_previous": gap | {"ci_low": -0.1}}
    notes = {"sft": "", "rl": "", "comas": "switched off"}
    _, first, *_, sft, rl, small, last = closing_text(
        {"evaluate": scores, "xmas_design": {}}, notes
    ).splitlines()
    assert first.split()[-3:] == ["1,200", "300", "40"]
    assert sft.startswith(
        "sft helped: +25.0 points (10.0 to 40.0) over plain, the untrained student"
    )
    assert sft.endswith("and 20.0% of 30 in wordings new to it.")
    assert rl.startswith("rl made no clear difference: +25.0 points (-10.0 to 40.0) over sft.")
    assert small.startswith("No score is shown for teacher: 4 tasks are too few")
    assert "`coa serve --model rl`" in last


def test_outcomes_hold_graded_tasks_and_no_cell_is_a_formula(tmp_path):
    rows = table("10-1").with_columns(id=pl.Series(["=1+1", 'a,"b\n', "lost", " @x"]))
    write_outcomes({"rl": rows}, path := tmp_path / "outcomes.csv")
    assert list(csv.reader(path.open(newline=""))) == [
        ["model", "task", "domain", "correct", "cost"],
        ["rl", "'=1+1", "math", "1", "2"],
        ["rl", 'a,"b\n', "math", "0", "4"],
        ["rl", "' @x", "math", "1", "8"],
    ]
    write_outcomes({}, path)
    assert path.read_text() == "model,task,domain,correct,cost\n"
