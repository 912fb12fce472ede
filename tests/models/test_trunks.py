import numpy as np
import pytest
import torch

from coa_core.models.kernels.tiles import Branch
from coa_core.models.kernels.trunks import attend_forest, plan_forest


@pytest.mark.parametrize(("dtype", "error"), [(torch.float32, 1e-5), (torch.bfloat16, 0.05)])
def test_attention_by_trunks_equals_attention_over_each_whole_path(dtype, error):
    """Two families with a trunk each, and between them a branch that shares nothing."""
    slots = iter(np.random.default_rng(0).permutation(4000))
    first, second = np.fromiter(slots, int, 600), np.fromiter(slots, int, 400)
    branches = [
        Branch(np.concatenate([trunk, np.fromiter(slots, int, own)]), new)
        for trunk, own, new in [
            *((first, own, new) for own, new in [(1, 1), (90, 1), (200, 150)]),
            (first[:0], 30, 30),
            *((second, 20, new) for new in (1, 20, 3, 1)),
        ]
    ]
    rng = torch.Generator().manual_seed(0)
    pairs = torch.randn(4000, 2, 2, 16, generator=rng).to(dtype)
    query = torch.randn(sum(new for _, new in branches), 6, 16, generator=rng).to(dtype)

    forest = plan_forest(branches, 3, query)
    assert [len(trunk.keys) for trunk in forest.trunks] == [600, 400]
    seen = [path[: len(path) - back] for path, new in branches for back in reversed(range(new))]
    for row, got, path in zip(query, attend_forest(forest, query, pairs, 0.5), seen, strict=True):
        key, value = pairs[path].float().repeat_interleave(3, 2).unbind(1)
        weights = (torch.einsum("hd,khd->hk", row.float(), key) * 0.5).softmax(-1)
        assert torch.allclose(got, torch.einsum("hk,khd->hd", weights, value), atol=error)


def test_a_lone_branch_that_shares_a_few_tokens_does_not_shorten_its_neighbours_trunk():
    """As when one verifier runs beside many teachers, and all begin with the template's header."""
    header, examples = np.arange(40), np.arange(40, 1740)
    lone = Branch(np.concatenate([header, np.arange(2000, 2300)]), 1)
    many = [
        Branch(np.concatenate([header, examples, np.arange(own, own + 50)]), 1)
        for own in range(3000, 3400, 50)
    ]
    [trunk] = plan_forest([lone, *many], 3, torch.zeros(1)).trunks
    assert (trunk.rows, len(trunk.keys)) == (slice(1, 9), 1740)
