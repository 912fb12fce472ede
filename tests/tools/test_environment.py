import json

import pytest

from coa_core.evaluation.plain import PlainSolver
from coa_core.evaluation.scoring import score
from coa_core.rollouts.agent import Agent
from coa_core.rollouts.attempt import Attempt
from coa_core.rollouts.settings import AgentSettings
from coa_core.rollouts.tags import USER
from coa_core.rollouts.toolbox import Toolbox
from coa_core.system.concurrency import gather
from coa_core.system.errors import Outage, UserError
from coa_core.tools.environment import Environments, SimulatedUser
from coa_core.tools.settings import EnvironmentSettings
from coa_core.types import Grade, Problem, Setup, Task
from tests.tiny import ScriptedChat, ScriptedPolicy

TWICE = ['<add>{"n": 1}</add>'] * 2


class Counter:
    closed = 0

    def reset(self, task):
        self._n, self._goal, self._more = task["start"], task["goal"], task.get("more")

    def add(self, n: int) -> int:
        """Adds to the counter."""
        self._n += n
        return self._n

    def user_turn(self, reply):
        return self._more

    def get_reward(self):
        return self._n / self._goal

    def close(self):
        Counter.closed += 1


class AsInTrl:
    async def reset(self, start=0, **columns):
        return f"It stands at {start}."


def environments(name="Counter", user=None, **settings):
    return Environments(EnvironmentSettings(path=f"{__name__}:{name}", **settings), [], 99, user)


def setup(rewarded=True, **columns):
    return Setup(json.dumps({"start": 70, "goal": 72} | columns), rewarded)


async def run(world, given, *turns):
    policy = ScriptedPolicy(*turns)
    return await Agent(policy, world, AgentSettings(), True).run("Q?", 1.0, 0, given), policy


async def test_each_episode_has_its_own_state_and_a_repeated_call_runs_again():
    world, closed = environments(), Counter.closed
    for rollout, policy in await gather(
        run(world, setup(), *TWICE, "<answer>ok</answer>") for _ in "ab"
    ):
        assert [text for tag, text in rollout.blocks if tag == "observation"] == ["71", "72"]
        assert rollout.state_reward == 1
        prompt = policy.tokens.decode(policy.contexts[0])
        assert '"n": {"type": "integer"}' in prompt and "Adds to" in prompt and "70" not in prompt
    assert (world.tags, Counter.closed) == (["add"], closed + 2)


async def test_the_users_words_are_masked_and_limited():
    turns = ["<answer>a</answer>"] * 3
    rollout, policy = await run(environments(max_user_turns=2), setup(more="More!"), *turns)
    assert [tag for tag, _ in rollout.blocks] == ["answer", USER, "answer", USER, "answer"]
    trained = policy.tokens.decode([rollout.episode.tokens[at] for at in rollout.episode.written])
    assert trained == "".join(turns) and rollout.transcript.count("More!") == 2


async def test_a_model_plays_the_user_from_a_brief_that_the_agent_never_sees():
    model = ScriptedChat("speak", "You: It is 5.", "leave", "no")
    world = environments(user=SimulatedUser(model, "user", 20, 0.0))
    turns = ["<answer>Which?</answer>", "<answer>Bye.</answer>"]
    rollout, policy = await run(world, setup(user="SECRET is 5"), *turns)
    assert rollout.blocks[1:] == [(USER, "It is 5."), ("answer", "Bye.")]
    assert "SECRET" in model.requests[0] and "Assistant: Bye." in model.requests[2]
    assert "SECRET" not in policy.tokens.decode(policy.contexts[-1])


async def test_a_user_who_would_leave_first_states_a_further_wish():
    user = SimulatedUser(ScriptedChat("leave", "yes", "Also move order 7."), "user", 20, 0.0)
    say = user.meeting({"question": "Cancel order 5.", "user": "Then move order 7."}, 0)
    assert await say("It is cancelled.") == "Also move order 7."


async def test_a_class_written_for_trl_gets_columns_by_name_and_adds_to_the_question():
    rollout, policy = await run(environments("AsInTrl"), setup(), "<answer>a</answer>")
    assert "Q?\n\nIt stands at 70." in policy.tokens.decode(policy.contexts[0])
    assert rollout.state_reward is None


async def test_no_reward_is_computed_for_a_task_that_must_not_be_graded():
    rollout, _ = await run(environments(), setup(rewarded=False, goal=0), "<answer>a</answer>")
    assert rollout.state_reward is None


async def test_a_failure_of_the_environment_is_an_outage_that_names_a_missing_column():
    with pytest.raises(Outage, match="Counter: reset raised KeyError for 'start'"):
        await run(environments(), Setup("{}", True), "<answer>a</answer>")
    with pytest.raises(UserError, match="no class with a method `reset`"):
        environments("setup")


@pytest.mark.parametrize(
    ("kind", "reward", "answer_right", "right"),
    [
        ("state", 1, False, True),
        ("state", 0.9, True, False),
        ("text", 1, False, False),
        ("text", 0, True, False),
        ("text", None, True, True),
    ],
)
async def test_the_state_and_any_answer_must_both_be_right(kind, reward, answer_right, right):
    async def grader(task, response):
        return Grade(answer_right)

    assert (
        await score(grader, Task("1", "Q?", (), kind, ""), Attempt("a", state_reward=reward))
    ).grade.correct is right


async def test_the_plain_baseline_meets_the_same_user_and_reward():
    model, world = ScriptedChat("No."), environments(max_user_turns=1)
    plain = PlainSolver(model, Toolbox([]), 9, 0.0, 0, "Be kind.", world)
    attempt = await plain(Problem("1", "Q?", "state", "", setup(more="Please!", goal=70)))
    assert (model.requests, attempt.state_reward) == (["Q?", "Please!"], 1)
