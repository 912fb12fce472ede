"""The learner's attention for GPUs, as far as a CPU can check it. `make test-gpu` runs it."""

import inspect
import re
from functools import partial
from importlib import import_module
from types import SimpleNamespace

import pytest
import torch
from torch._inductor.choices import InductorChoices
from torch._inductor.select_algorithm import TritonTemplate

from coa_core.models.kernels.attention import Scores
from coa_core.models.kernels.tiles import Tiled, pair
from coa_core.training.learner import attention
from coa_core.training.learner.packing import TokenRow, pack_trees
from tests.training.test_learner import branching_rows

CPU = torch.device("cpu")


@pytest.mark.filterwarnings("ignore:flex_attention called without")
@pytest.mark.parametrize(
    "scores", [Scores(0.3), Scores(0.3, window=9), Scores(0.3, 9, 0.5, torch.arange(4.0))]
)
def test_flex_attention_gives_the_same_result_as_tiles(scores):
    (pack,) = pack_trees(branching_rows(1, count=12), 10**6)
    torch.manual_seed(0)
    query, key, value = (torch.randn(1, heads, len(pack.tokens), 8) for heads in (4, 2, 2))
    tiled = Tiled(pack.branches)(query, pair(key, value), scores)
    torch.testing.assert_close(
        attention.flex_attend(pack, CPU)(0, query, key, value, scores), tiled
    )


@pytest.fixture
def cuda_kernels(monkeypatch):
    """Counts the kernels that Inductor's CUDA lowering offers an H100, for tensors on the CPU."""
    lowering = import_module("torch._inductor.kernel.flex.flex_attention")
    decoding = import_module("torch._inductor.kernel.flex.flex_decoding")

    def autotune(name, choices, *_, **__):
        raise RuntimeError(f"{len(choices)} kernels")

    for module in (lowering, decoding):
        monkeypatch.setattr(module, "autotune_select_algorithm", autotune)
    source = inspect.getsource(inspect.unwrap(lowering.flex_attention))
    exec(source[source.index("def ") :].replace('== "cpu"', "is None"), scope := {**vars(lowering)})
    monkeypatch.setattr(lowering, "lower_cpu", scope["flex_attention"])
    monkeypatch.setattr(
        TritonTemplate, "maybe_append_choice", lambda _, choices, **o: choices.append(o)
    )
    heuristics = InductorChoices.get_config_heuristics
    monkeypatch.setattr(
        InductorChoices, "get_config_heuristics", lambda s, _: heuristics(s, "cuda")
    )
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: (9, 0))
    h100 = SimpleNamespace(multi_processor_count=132)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda *_: h100)
    monkeypatch.setattr(
        attention, "_for", lambda _, f: attention.compiled(f) if f is attention.attention else f
    )

    def count(tokens, heads, kv_heads, width, scores):
        torch.compiler.reset()
        (pack,) = pack_trees([TokenRow([2] * (tokens + 1), [tokens])], 10**6)
        inputs = (torch.zeros(1, n, tokens, width).bfloat16() for n in (heads, kv_heads, kv_heads))
        with pytest.raises(Exception, match=r"\d+ kernels") as stopped:
            attention.flex_attend(pack, CPU)(0, *inputs, scores)
        return int(re.search(r"(\d+) kernels", str(stopped.value))[1])

    return count


@pytest.mark.slow
def test_short_packs_and_narrow_heads_have_a_cuda_kernel(cuda_kernels, monkeypatch):
    assert cuda_kernels(40, 16, 2, 128, Scores(0.1))  # the heads of Qwen2.5-3B
    assert cuda_kernels(127, 4, 2, 8, Scores(0.1, 9, 0.5, torch.zeros(4)))
    monkeypatch.setattr(attention, "KERNEL_OPTIONS", {})
    assert not cuda_kernels(40, 16, 2, 128, Scores(0.1))  # so this test can tell


def test_many_kinds_of_call_are_all_compiled_and_none_falls_back(monkeypatch):
    backend = partial(torch.compile, backend="eager")
    monkeypatch.setattr(torch, "compile", backend)

    def traced(x, name):
        return x + len(name), torch.compiler.is_compiling()

    run = attention.compiled(traced)
    assert all(run(torch.ones(2), "x" * n)[1] for n in range(12))
    monkeypatch.setattr(attention, "_MOST_COMPILATIONS", 12)
    with pytest.raises(torch._dynamo.exc.FailOnRecompileLimitHit):
        attention.compiled.__wrapped__(traced)(torch.ones(2), "another")
