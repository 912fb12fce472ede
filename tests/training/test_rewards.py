import pytest

from coa_core.graders.by_kind import Graders
from coa_core.rollouts.agent import Agent
from coa_core.rollouts.settings import AgentSettings
from coa_core.rollouts.toolbox import Toolbox
from coa_core.system.errors import UserError
from coa_core.training.rewards import EpisodeRunner
from coa_core.types import Task
from tests.tiny import FakeTool, ScriptedChat, ScriptedPolicy

TASK = Task("1", "Who?", ("Ola Vik",), "text", "lookup")
TIDY = ["<plan>p</plan>\n<code>1</code>", "<answer>Ola Vik</answer>"]


async def reward(name, turns):
    agent = Agent(ScriptedPolicy(*turns), Toolbox([FakeTool("code", "1")]), AgentSettings(), True)
    with Graders(None, ScriptedChat("Verdict: correct")) as grader:
        return (await EpisodeRunner(agent, grader, name, True)(TASK, 1.0, 0)).reward


@pytest.mark.parametrize(
    ("name", "turns", "expected"),
    [
        ("correct", ["<answer>Vik</answer>"], 0),
        ("f1", ["<answer>Vik</answer>"], 2 / 3),
        ("judge", ["<answer>Vik</answer>"], 1),
        ("judge", ["Vik"], 0),
        ("correct_format", TIDY, 1),
        ("correct_format", TIDY[1:], 0),
        ("plugins.rewards:frugal", TIDY, 0.95),
    ],
)
async def test_rewards(name, turns, expected):
    assert await reward(name, turns) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "message"),
    [("builtins:str", "Return a finite number"), ("plugins.rewards:none", "cannot import")],
)
async def test_a_faulty_reward_function_is_named(name, message):
    with pytest.raises(UserError, match=f"rl.reward: .*{message}"):
        await reward(name, TIDY)


@pytest.mark.parametrize(
    "text",
    [
        "<plan>p</plan>loose<answer>a</answer>",
        "<plan>p</plan><observation>mine</observation><answer>a</answer>",
        "<plan>p</plan><think>open<answer>a</answer>",
        "<plan>p</plan><answer>a</answer><answer>b</answer>",
        "<plan>p</plan><shell>ls</shell><answer>a</answer>",
        "",
    ],
)
async def test_ill_formed_text(text):
    async def is_well_formed(*turns):
        tools = Toolbox([FakeTool("code", "1")])
        agent = Agent(ScriptedPolicy(*turns), tools, AgentSettings(), True)
        return (await agent.run("q", 1.0, 0)).well_formed

    assert await is_well_formed(
        "<think>t</think> <plan>p</plan><code>1</code>", "<answer>a</answer>"
    )
    assert not await is_well_formed(text)
