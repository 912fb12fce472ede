import random
from itertools import product

import pytest
import torch
from peft import PeftModel

from coa_core.losses.supervised import cross_entropy
from coa_core.models.kernels.tiles import plan_tiles
from coa_core.models.settings import Hardware
from coa_core.system.errors import UserError
from coa_core.training.learner import scoring
from coa_core.training.learner.learner import Learner
from coa_core.training.learner.packing import TokenRow, pack_trees
from coa_core.training.learner.settings import LearnerSettings
from tests.tiny import ARCHITECTURES, plain_logprobs, plain_model
from tests.training.two_processes import gradients

FLOAT32 = Hardware(dtype="float32")  # on a GPU if there is one


def branching_rows(seed, count=7, longest=60):
    """Rows that fork from each other anywhere, repeat each other, or are prefixes of each other."""
    rng, sequences = random.Random(seed), [[2, 3]]
    for _ in range(count):
        stem = rng.choice(sequences)
        stem = stem[: rng.choice([len(stem), rng.randint(0, len(stem))])]
        tail = rng.choices(range(2, 9), k=rng.choice([0, rng.randint(2, longest)]))
        sequences.append(stem + tail if len(stem + tail) > 1 else [4, 5])
    return [
        TokenRow(tokens, sorted(rng.sample(places, rng.randint(1, len(places)))), rng.random())
        for tokens in sequences
        if (places := range(1, len(tokens)))
    ]


def trainable_gradients(model):
    return {n: p.grad.cpu() for n, p in model.named_parameters() if p.grad is not None}


@pytest.mark.parametrize(
    ("architecture", "seed"), [("llama", 0), ("llama", 3), *product(ARCHITECTURES, (1, 2))]
)
def test_packed_gradients_equal_naive_ones(tiny, architecture, seed, tmp_path, monkeypatch):
    rank, checkpointing = (4 if seed % 2 else None), seed >= 2
    monkeypatch.setattr(scoring, "CHUNK_LOGITS", [1 << 25, 5000, 5000, 1 << 25][seed])
    settings = LearnerSettings(0.01, rank, 0, 1, [4096, 60, 150, 400][seed], checkpointing)
    learner = Learner.load(tiny(architecture), settings, FLOAT32, seed)
    rows = branching_rows(seed, longest=150)
    learner.update(rows, cross_entropy)  # a new adapter is half zeros, and would hide faults
    learner.save(tmp_path)
    plain = plain_model(tiny(architecture) if rank else tmp_path)
    if rank:
        plain = PeftModel.from_pretrained(plain, tmp_path, is_trainable=True).eval()

    loss = learner.backward(rows, cross_entropy, 0.7)["loss"]
    naive = sum(-r.weight * plain_logprobs(plain, r.tokens, r.trained, 0.7).sum() for r in rows)
    naive.backward()
    assert loss == pytest.approx(naive.item(), rel=1e-5)
    found, expected = trainable_gradients(learner.model), trainable_gradients(plain)
    torch.testing.assert_close(found, expected, atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize("seed", range(20))
def test_packs_hold_every_row_once_and_each_distinct_prefix_once(seed):
    rows, budget = branching_rows(seed), 30 + 20 * seed
    packs = pack_trees(rows, budget)
    assert sorted(index for pack in packs for index in pack.indices) == list(range(len(rows)))
    for pack in packs:
        prefixes = {tuple(r.tokens[: n + 1]) for r in pack.rows for n in range(r.trained[-1])}
        assert len(pack.tokens) == len(prefixes)
        assert len(pack.tokens) <= budget or len(pack.rows) == 1


def test_attention_work_grows_with_the_rows_and_not_with_the_square_of_the_pack():
    def pairs(count):
        (pack,) = pack_trees([TokenRow([1, n + 2] + [7] * 200, [201]) for n in range(count)], 10**6)
        return sum(b.bias.numel() for b in plan_tiles(pack.branches, 2, torch.zeros(1)).batches)

    assert pairs(40) <= 4.1 * pairs(10)


def test_o3_one_micro_batch_or_several_give_the_same_gradient(tiny):
    torch.testing.assert_close(
        gradients(tiny(), 100), gradients(tiny(), 4096), atol=1e-5, rtol=1e-4
    )


def test_an_architecture_without_a_tree_says_so(tiny, caplog):
    Learner.load(tiny("gpt2"), LearnerSettings(0.1, None), FLOAT32, 0)
    assert "padded batches" in caplog.text


def test_a_fork_shares_the_base_and_is_untouched_by_the_others_update(tiny):
    first = Learner.load(tiny(), LearnerSettings(0.1), FLOAT32, 0)
    second, rows = first.fork(), branching_rows(0)
    before = second.logprobs(rows, 1.0)
    first.update(rows, cross_entropy)
    assert second.logprobs(rows, 1.0) == before != first.logprobs(rows, 1.0)
    for a, b in zip(first.model.parameters(), second.model.parameters(), strict=True):
        assert (a is b) != a.requires_grad


def test_an_adapter_goes_on_as_full_weights_but_not_at_another_rank(tiny, tmp_path):
    adapter, rows = Learner.load(tiny(), LearnerSettings(0.01), FLOAT32, 0), branching_rows(0)
    adapter.update(rows, cross_entropy)
    adapter.save(tmp_path)
    full = Learner.load(str(tmp_path), LearnerSettings(0.01, None), FLOAT32, 0)
    assert full.logprobs(rows, 1)[1] == pytest.approx(adapter.logprobs(rows, 1)[1], abs=1e-4)
    with pytest.raises(UserError, match="lora_rank to 16"):
        Learner.load(str(tmp_path), LearnerSettings(0.01, 8), FLOAT32, 0)
