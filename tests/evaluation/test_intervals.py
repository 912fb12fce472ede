import numpy as np
import polars as pl
import pytest

from coa_core.evaluation.intervals import (
    auroc,
    clustered_wilson,
    mean_of_shares,
    paired_difference,
    wilson,
)
from coa_core.xmas.grid import _balanced


def test_a_perfect_auroc_has_an_interval_that_narrows_with_more_solutions():
    def found(n, sign=1):
        return auroc(sign * pl.Series(range(2 * n)), pl.Series([False] * n + [True] * n))

    assert (found(3)["auroc"], found(3)["auroc_high"]) == (1, 1)
    assert found(1)["auroc_low"] == pytest.approx(1 / (1 + 1.96**2), abs=1e-4)  # Wilson's, for 1/1
    assert found(3)["auroc_low"] < 0.6 < 0.95 < found(50)["auroc_low"] < 1
    assert found(3, -1)["auroc_high"] == pytest.approx(1 - found(3)["auroc_low"])


def test_the_auroc_interval_covers_the_true_area():
    random, right = np.random.default_rng(0), np.arange(20) < 8
    runs = [auroc(pl.Series(random.normal(2 * right)), pl.Series(right)) for _ in range(300)]
    assert np.mean([run["auroc_low"] <= 0.9214 <= run["auroc_high"] for run in runs]) > 0.93


def test_a_mean_of_two_shares_is_known_better_than_either():
    # Wilson's bounds for 50 of 100 lie 0.0962 away, and √2 · 0.0962 / 2 is 0.068.
    assert mean_of_shares([(50, 100)] * 2) == pytest.approx((0.5, 0.432, 0.568), abs=1e-3)
    assert mean_of_shares([(4, 4), (0, 4)]) == pytest.approx((0.5, 0.255, 0.745), abs=1e-3)


def test_the_grids_balanced_accuracy_has_the_interval_of_a_mean():
    rows = pl.DataFrame(
        {
            "function": "evaluation",
            "draft_right": [True] * 100 + [False] * 100,
            "outcome": ["right", "wrong"] * 100,
        }
    )
    assert list(_balanced(rows).values()) == pytest.approx([0.5, 0.432, 0.568], abs=1e-3)


def test_copies_of_a_task_count_once_in_an_interval():
    pairs = [(True, False)] * 30 + [(False, True)] * 20 + [(True, True)] * 150
    groups = [str(number) for number in range(200)]
    alone = paired_difference(pairs)
    assert alone == paired_difference(pairs, groups=groups)
    assert (alone["ci_low"], alone["ci_high"]) == pytest.approx((-0.0194, 0.1185), abs=1e-4)
    assert paired_difference(pairs * 3, groups=groups * 3) == pytest.approx(alone, abs=1e-3)
    assert paired_difference(pairs * 3)["ci_low"] > 0
    for grades in ([first for first, _ in pairs], [True] * 200):
        assert clustered_wilson(grades * 3, groups * 3) == pytest.approx(wilson(sum(grades), 200))
