"""What RL learns from a group in which a query failed."""

import math

import pytest
import torch

from coa_core.losses.dapo import ClippedLoss
from coa_core.training.rewards import RewardedRollout
from coa_core.training.rl import update
from coa_core.training.settings import RlSettings
from tests.sql.test_episodes import BAD, GOOD, call, episode
from tests.tiny import renderer
from tests.training.test_loops import Recorder

EMPTY = "SELECT id FROM item WHERE 0"


async def learnt(shop, runs, **settings):
    """Each experience as its context, and the text of the tokens with a positive advantage."""
    group = [
        RewardedRollout(None, await episode(shop, *map(call, queries), "Done."), right, right)
        for queries, right in runs
    ]
    scored = [(each.rollout.episode, each.reward) for each in group]
    update(recorder := Recorder(), [scored], RlSettings(**settings), rollouts=[group])
    return [
        (
            renderer().decode(each.episode.tokens[: each.episode.written[0]]),
            renderer().decode(
                each.episode.tokens[at]
                for at, advantage in zip(each.episode.written, each.advantages, strict=True)
                if advantage > 0
            ),
        )
        for each in recorder.learnt
    ]


async def test_the_groups_right_query_is_taught_after_each_distinct_failure(shop):
    runs = [([BAD, BAD], False), ([BAD], False), ([EMPTY], False), ([GOOD], True)]
    *_, after_error, after_nothing = found = await learnt(shop, runs)
    assert len(found) == 6 and after_error[1] == after_nothing[1] == call(GOOD)
    assert after_error[0].endswith("Did you mean item?\n</tool_response>\nassistant\n")
    assert after_nothing[0].endswith("No rows.\n</tool_response>\nassistant\n")
    assert len(await learnt(shop, runs, repairs=1)) == 5


@pytest.mark.parametrize(("repairs", "credited"), [(2, ""), (0, call(BAD))])
async def test_a_failed_query_gets_no_credit_for_its_repair(shop, repairs, credited):
    found = await learnt(shop, [([BAD, GOOD], True), (["SELECT 1"], False)], repairs=repairs)
    assert found[0][1] == f"{credited}{call(GOOD)}Done."


async def test_nothing_is_taught_without_a_right_episode_or_after_a_rightly_empty_result(shop):
    assert len(await learnt(shop, [([BAD], False), ([GOOD], False)])) == 2
    assert len(await learnt(shop, [([EMPTY], True), ([GOOD], False)])) == 2


@pytest.mark.parametrize("cap", [None, 2.0])
def test_a_taught_token_has_the_gradient_of_cross_entropy(cap):
    logprobs = torch.tensor([-9.0], requires_grad=True)
    columns = {"advantage": torch.ones(1), "sampled": torch.tensor([math.nan])}
    ClippedLoss(0.2, 0.28, correction_cap=cap)(logprobs, columns)[0].sum().backward()
    assert logprobs.grad.item() == -1
