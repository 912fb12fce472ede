import json

import pytest

from coa_core.comas.collapse import AgentSigns, CollapseWatch, Signs, length_of
from coa_core.rollouts.agent import Rollout
from coa_core.rollouts.episode import Episode
from coa_core.rollouts.tags import Block


def step(reward=0.5, unanswered=0.0, length=100, questions=16, reviews=0, unreadable=0.0):
    agents = [AgentSigns(reward, 0, 100), AgentSigns(reward, unanswered, length), None]
    return Signs(questions, reviews, unreadable, agents)


@pytest.mark.parametrize(
    ("last", "fault"),
    [
        (step(0.6, reviews=8), None),
        (step(1, reviews=3), None),
        (step(0.8, reviews=8, unreadable=0.2), "nearly every solution is approved"),
        (step(0.01, reviews=8), "nearly every solution is rejected"),
        (step(0, reviews=8, unreadable=1), "most scores are unreadable"),
    ],
)
def test_a_judge_has_collapsed_once_there_are_enough_reviews_to_tell(last, fault):
    assert CollapseWatch(steps=[step(reviews=99)] + [last] * 3).collapse == fault


@pytest.mark.parametrize(
    ("shares", "fault"),
    [
        ([0, 0.1, 0, 0.2, 0.5, 0.7], "agent1 is learning to give no answer"),
        ([0, 0.1, 0, 0.2, 0.1, 0.4], None),
        ([0.9] * 6, None),  # an untrained model, which has lost nothing
        ([0, 1, 1], None),
    ],
)
def test_an_agent_that_loses_its_answers_is_named(shares, fault):
    assert CollapseWatch(steps=[step(unanswered=share) for share in shares]).collapse == fault


@pytest.mark.parametrize(
    ("first", "last", "gold", "stops"),
    [
        (step(), step(0.8, length=50), False, True),
        (step(), step(0.8, length=90), False, False),
        (step(), step(0.5, length=50), False, False),
        (step(), step(0.8, length=50), True, False),
        (step(questions=4), step(0.8, length=50, questions=4), False, False),
    ],
)
def test_solutions_that_get_shorter_while_agreement_rises_stop_training(first, last, gold, stops):
    saved = json.dumps(CollapseWatch(gold, [first] * 3 + [last] * 3).state_dict())
    (watch := CollapseWatch(gold)).load_state_dict(json.loads(saved))
    fault = "the solutions of agent1 get shorter while their reward rises"
    assert watch.collapse == (fault if stops else None)


def test_fewer_failed_queries_do_not_make_a_solution_shorter():
    query = [
        Block("sql", "SELECT a FROM b"),
        Block("observation", "a\n1"),
        Block("answer", "Done."),
    ]
    failed = [Block("sql", "SELECT c FROM b"), Block("observation", "Error: no such column")]
    rollouts = (Rollout(Episode([], 0), [], "", False, each) for each in (query, failed + query))
    assert set(map(length_of, rollouts)) == {15}
