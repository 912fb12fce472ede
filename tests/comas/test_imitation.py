from dataclasses import replace

import pytest

from coa_core.comas.loop import imitate, lesson_for
from coa_core.comas.peers import Comas
from coa_core.comas.rewards import RewardedTurn
from coa_core.rollouts.agent import Agent, Rollout
from coa_core.rollouts.episode import Episode
from coa_core.rollouts.settings import AgentSettings
from coa_core.rollouts.tags import Block
from coa_core.rollouts.toolbox import Toolbox
from tests.tiny import FakeTool, ScriptedPolicy

BLOCKS = [Block("code", "print(2)"), Block("observation", "SEEN"), Block("answer", "2")]


def turn(agent, reward, length=1, **changes):
    episode = Episode([1] * (length + 1), 1, list(range(1, length + 1)))
    solution = replace(Rollout(episode, [], "2", False, BLOCKS), **changes)
    return RewardedTurn(agent, "solver", episode, reward, solution=solution)


@pytest.mark.parametrize(
    ("turns", "taken"),
    [
        ([turn(0, 0.2), turn(1, 0.7), turn(1, 0.9)], 2),
        ([turn(0, 0.2), turn(1, 0.9), turn(0, 0.9, length=5)], 2),
        ([turn(0, 0.2), turn(1, 0.9, length=5), turn(1, 0.9)], 2),
        ([turn(0, 0.2), turn(1, 1, tidy=False), turn(1, 1, answer=None), turn(1, 0.6)], 3),
        ([turn(0, 0.6), turn(1, 1), turn(1, 0)], None),  # it has failed at nothing
        ([turn(0, 0.2), turn(1, 0.5)], None),  # nothing is approved
        ([turn(0, 0.2), replace(turn(1, 1), solution=None)], None),  # that one saw an answer
        ([turn(0, 1), replace(turn(0, 0), solution=None)], None),  # a critique is no solution
    ],
)
def test_an_agent_that_failed_learns_the_best_paid_whole_solution(turns, taken):
    assert lesson_for(0, turns) is (None if taken is None else turns[taken])


def test_a_lesson_is_spelt_in_the_learners_own_tokens_with_its_observations_masked():
    class Learner:
        batches = ()

        def update(self, rows, loss, rate):
            self.batches += (rows,)
            return {"loss": 1.0}

    agent = Agent(ScriptedPolicy(), Toolbox([FakeTool("code", "")]), AgentSettings(), True)
    logged = imitate(learner := Learner(), agent, [("QUESTION", turn(1, 1))] * 3, 2, 0)
    assert (logged["updates"], [len(rows) for rows in learner.batches]) == (2, [2, 1])
    row, decode = learner.batches[0][0], agent.policy.tokens.decode
    assert "QUESTION" in decode(row.tokens) and "SEEN" in decode(row.tokens)
    trained = decode([row.tokens[at] for at in row.trained])
    assert "".join(trained.split()) == "<code>print(2)</code><answer>2</answer>"
    assert imitate(learner, agent, [], 2, 0) == {"updates": 0}


def test_a_kl_term_that_imitation_would_ignore_is_refused():
    with pytest.raises(ValueError, match="kl_weight"):
        Comas(update="imitate", kl_weight=0.1)
