"""Expected values are worked out by hand from the papers' formulas."""

from math import exp, log

import numpy as np
import pytest
import torch

from coa_core.comas.rewards import peer_rewards
from coa_core.losses.advantages import gae, group_advantages, overlong_penalty, reinforce_advantages
from coa_core.losses.dapo import ClippedLoss, k3
from coa_core.losses.supervised import ValueLoss


def loss_and_slope(loss, ratio, advantage, **columns):
    logprobs = torch.tensor([log(ratio) - 3.0], requires_grad=True)
    columns = {"advantage": advantage, "sampled": -3.0} | columns
    value, _ = loss(logprobs, {name: torch.tensor([v]) for name, v in columns.items()})
    value.sum().backward()
    return value.item(), logprobs.grad.item()


@pytest.mark.parametrize(
    ("ratio", "advantage", "expected"),
    [
        (1.25, 2.0, (-2.5, -2.5)),  # inside the higher clip
        (1.5, 2.0, (-2.56, 0)),
        (0.5, 2.0, (-1.0, -1.0)),  # a good token that became rarer is never clipped
        (0.5, -1.0, (0.8, 0)),
        (2.0, -1.0, (2.0, 2.0)),
        (5.0, -1.0, (3.0, 0)),  # the dual clip
    ],
)
def test_dapo_loss(ratio, advantage, expected):
    found = loss_and_slope(ClippedLoss(0.2, 0.28, dual_clip=3), ratio, advantage)
    assert found == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("gap", "weight"), [(1.5, 1.5), (0.5, 0.5), (9.0, 2.0)])
def test_a_samplers_gap_is_a_capped_weight_and_not_a_clipped_ratio(gap, weight):
    loss = ClippedLoss(0.2, 0.28, correction_cap=2)
    assert loss_and_slope(loss, gap, 1.0) == pytest.approx((-weight, -weight))
    moved = loss_and_slope(loss, gap * 1.1, 1.0, old=log(gap) - 3)
    assert moved == pytest.approx((-1.1 * weight, -1.1 * weight))


def test_the_kl_term():
    assert k3(torch.tensor(-1.0), torch.tensor(-2.0)).item() == pytest.approx(exp(-1))
    found = loss_and_slope(ClippedLoss(0.2, 0.2, kl_weight=0.1), 1.0, 0.0, reference=-4.0)
    assert found == pytest.approx((0.1 * exp(-1), 0.1 * (1 - exp(-1))))


def test_group_advantages():
    assert group_advantages([1, 0, 0, 0]) == pytest.approx([1.5, -0.5, -0.5, -0.5], abs=1e-5)


@pytest.mark.parametrize("rewards", [[0.2] * 8, [0.1] * 3, [1.0]])
def test_o1_constant_groups_have_advantage_exactly_zero(rewards):
    assert group_advantages(rewards) == [0.0] * len(rewards)
    by_token = reinforce_advantages(rewards, [np.zeros(3)] * len(rewards), 0.0)
    assert not np.concatenate(by_token).any()


def test_reinforce_advantages_normalise_rewards_over_tokens_and_sum_the_kl_to_come():
    # The tokens' rewards 1, 1, 0 have mean 2/3 and deviation √2/3.
    first, second = reinforce_advantages([1, 0], [np.array([0.2, 0.4]), np.array([-0.6])], 0.5)
    assert [*first, *second] == pytest.approx([0.5**0.5 - 0.3, 0.5**0.5 - 0.2, -(2**0.5) + 0.3])


def test_advantages_are_centred_for_a_loss_that_averages_over_sequences():
    found = reinforce_advantages([1, 0], [np.zeros(300), np.zeros(3)], 0.0, by_token=False)
    assert [(len(each), each.mean()) for each in found] == [
        (300, pytest.approx(1)),
        (3, pytest.approx(-1)),
    ]


@pytest.mark.parametrize("beta", [0.001, 0.1])
def test_with_equal_rewards_the_advantage_is_in_proportion_to_the_kl_weight(beta):
    found = reinforce_advantages([1, 1], [np.array([0.2, 0.4]), np.array([-0.6])], beta)
    assert np.concatenate(found) == pytest.approx(beta * np.array([-0.6, -0.4, 0.6]))


def test_overlong_penalty():
    assert [overlong_penalty(n, 800) for n in (10, 700, 750, 800)] == [0, 0, -0.25, -0.5]


def test_peer_rewards_are_the_papers_table():
    table = {3: (1, 0, 0), 2: (0.5, 0.5, 0), 1: (0, 1, 0), None: (0, 0, -1)}
    assert {score: peer_rewards(score) for score in table} == table


def test_gae_against_a_sum_made_by_hand():
    values = np.array([0.2, 0.5, 0.9])
    assert gae(1.0, values, 1, 1) == pytest.approx(1 - values)
    assert gae(1.0, values, 0.9, 0.5) == pytest.approx([0.25 + 0.45 * 0.355, 0.31 + 0.045, 0.1])


def test_a_value_that_has_moved_past_the_clip_gets_no_further_push():
    values = torch.tensor([0.3, 0.8], requires_grad=True)
    loss, _ = ValueLoss(0.5)(values, {"old": torch.zeros(2), "return": torch.ones(2)})
    loss.sum().backward()
    assert values.grad.tolist() == pytest.approx([-0.7, 0])
