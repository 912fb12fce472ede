import polars as pl
import pytest

from coa_core.params import parse_params
from coa_core.rollouts.settings import AgentSettings
from coa_core.rollouts.toolbox import Toolbox
from coa_core.system.errors import UserError
from coa_core.types import Problem, Reply, Sampling, Task
from coa_core.xmas.cascade import Move
from coa_core.xmas.costs import cost_rule, unit_of
from coa_core.xmas.design import XmasDesign
from coa_core.xmas.functions import FUNCTIONS
from coa_core.xmas.members import ChatAgent
from coa_core.xmas.pool import Pool
from coa_core.xmas.recording import Members
from coa_core.xmas.search import Point, finalists, frontier, judged
from tests.tiny import FakeTool, ScriptedChat

PROBLEM = Problem("1", "Q?", "text", "")
REMOTE = {"url": "http://127.0.0.1:1", "model": "m"}


def test_the_frontier_and_its_finalists():
    points = {
        "tiny": Point(0.2, 1),
        "near": Point(0.58, 4),
        "worse": Point(0.5, 5),
        "free": Point(0.66, 9),
    }
    points |= {"single": Point(0.6, 10), "dear": Point(0.7, 30), "dearer": Point(0.7, 50)}
    assert frontier(points) == ["tiny", "near", "free", "dear"]
    assert finalists(points, points["single"], 0.05) == ["free", "dear", "near"]
    assert finalists({"single": points["single"]}, points["single"], 0.05) == []


def answers(right, cost, lost=0):
    counts = dict.fromkeys(
        ("prompt_tokens", "uncached_tokens", "generated_tokens", "calls", "tool_calls"), 1
    )
    rows = [
        {
            "id": n,
            "outcome": "right" if lost <= n < right else "wrong",
            "cost": cost,
            "domain": "d",
            "member": "",
            "fallbacks": ["qa"],
        }
        | counts
        for n in range(200)
    ]
    return pl.DataFrame(rows)


@pytest.mark.parametrize("right", [90, 150])
def test_a_cheap_member_is_sampled_again_and_revised_whether_or_not_it_is_the_best(right):
    first = {"cheap": answers(right, 1), "dear": answers(120, 10)}
    first = {name: table.cast({"id": pl.String}) for name, table in first.items()}
    tasks = [Task(id_, "", (), "text", "d") for id_ in first["cheap"]["id"]]
    assert Members(None, first, {})._moves(tasks, "dear") == [
        Move(member="cheap"),
        Move(member="cheap", sample=1),
        Move(member="dear", revises="cheap"),
        Move(member="dear"),
    ]


@pytest.mark.parametrize(
    ("system", "tested", "verdict"),
    [
        (answers(112, 1.0, lost=3), 1, "better"),
        (answers(112, 1.0, lost=3), 3, "use the single model"),
        (answers(99, 0.5), 3, "as good and cheaper"),
        (answers(90, 0.5), 1, "use the single model"),
    ],
)
def test_verdicts_allow_for_the_number_of_systems_and_keep_to_the_margin(system, tested, verdict):
    single = answers(100, 1.0)
    assert judged(system, {"single": single, "voting": single}, tested, 0.05)["verdict"] == verdict


def test_cost_is_money_or_else_compute(tiny):
    reply, price = Reply("", 100, 10, False, cached_tokens=60), {"input": 1e6, "output": 2e6}
    sized = Pool(pool={"a": tiny(), "b": REMOTE}, sizes={"b": 3})
    assert (unit_of(sized), cost_rule(sized, "b")(reply)) == ("GFLOP", 300)
    assert 0 < cost_rule(sized, "a")(reply) < 0.01
    priced = Pool(pool={"b": REMOTE | {"price": price}})
    assert (unit_of(priced), cost_rule(priced, "b")(reply)) == ("money", 120)
    assert unit_of(Pool(pool={"a": tiny(), "b": REMOTE})) == "tokens"


def test_a_trained_agent_gets_no_role_that_reads_other_answers():
    cell = {"domain": "d", "n": 9, "balanced_accuracy": 0.5, "tokens_per_task": 1.0}
    grid = pl.DataFrame(
        [
            cell | {"model": m, "function": f, "accuracy": a}
            for m, a in (("agent", 0.9), ("chat", 0.3))
            for f in FUNCTIONS
        ]
    )
    pool, design = Pool(pool={"agent": "rl", "chat": "x"}), XmasDesign()
    assert design.team("debate", pool, grid, ["d"]).models == {"chat"}
    roles = design.team("proto", pool, grid, ["d"]).roles["d"]
    assert (roles["qa"], roles["revise"], roles["aggregation"]) == ("agent", "chat", "chat")
    assert design.team("debate", pool, grid.filter(model="agent"), ["d"]).models == {"agent"}


async def test_an_endpoint_can_have_the_tools():
    model, tool = ScriptedChat("<code>1</code>", "<answer>7</answer>"), FakeTool("code", "7")
    agent = ChatAgent(model, Toolbox([tool]), AgentSettings())
    reply = await agent.reply([{"role": "user", "content": "Q?"}], Sampling(9, problem=PROBLEM))
    assert (reply.text, reply.tool_calls, model.requests) == (
        "<answer>7</answer>",
        1,
        ["Q?", "<observation>7</observation>"],
    )


def test_with_x_mas_off_its_settings_are_not_required():
    given = {"seed": 0, "student": "s", "teacher": {"model": "t"}}
    assert (
        parse_params(given | {"xmas_bench": {"enabled": False}})["xmas_design"].xmas.members == {}
    )
    with pytest.raises(UserError, match="the pool is empty"):
        parse_params(given)
