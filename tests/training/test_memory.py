"""The estimate of a learner's memory, against a count of tensors that have no data."""

import pytest
import torch
from torch import distributed, nn
from torch._subclasses import FakeTensorMode
from torch.distributed._tools.fsdp2_mem_tracker import FSDPMemTracker
from torch.testing._internal.distributed.fake_pg import FakeStore
from transformers import AutoConfig, AutoModelForCausalLM

from coa_core.models.shapes import GIB, shape_of
from coa_core.training.learner import sharding
from coa_core.training.learner.memory import memory_of
from coa_core.training.learner.settings import LearnerSettings

TOKENS = 32768


class Dense(nn.Module):
    """The scorer's pass with one chunk of logits, and without its packing, which needs data."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, tokens):
        masks = {"full_attention": None}
        hidden = self.model.model(tokens, masks, use_cache=False).last_hidden_state
        return self.model.lm_head(hidden[0, :220]).float().logsumexp(-1).sum()


@pytest.fixture
def eight_processes(monkeypatch):
    distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=8)
    mesh = sharding.init_device_mesh("cpu", (8,))  # its tensor must have data
    monkeypatch.setattr(sharding, "init_device_mesh", lambda *_: mesh)
    yield
    distributed.destroy_process_group()


@pytest.mark.slow
def test_a_rank_of_a_7b_model_needs_less_than_its_estimate(eight_processes, tmp_path):
    shape = {"hidden_size": 3584, "intermediate_size": 18944, "num_hidden_layers": 28}
    shape |= {"num_attention_heads": 28, "num_key_value_heads": 4, "vocab_size": 152064}
    (config := AutoConfig.for_model("qwen2", **shape)).save_pretrained(tmp_path)
    with FakeTensorMode(allow_non_fake_inputs=True):
        scorer = Dense(AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)).train()
        scorer.model.gradient_checkpointing_enable({"use_reentrant": False})
        sharding.shard(scorer, 8, torch.device("cpu"), torch.bfloat16)
        tokens = torch.zeros(1, TOKENS, dtype=torch.long)
        with FSDPMemTracker(scorer) as tracker:
            for _ in range(2):  # in the second pass, the gradients are there
                tracker.reset_mod_stats()
                with torch.autocast("cpu", torch.bfloat16):
                    loss = scorer(tokens)
                loss.backward()
    (peak,) = (each["Total"] for each in tracker.get_tracker_snapshot("peak").values())
    peak += 2 * sum(sharding.local(weight).nbytes for weight in scorer.parameters())  # for AdamW
    settings = LearnerSettings(1, None, 0, 1, TOKENS, True, processes=8, strategy="fsdp2")
    estimate = memory_of(shape_of(str(tmp_path)), settings, 2, TOKENS)
    print(f"{peak / GIB:.1f} GiB, estimated as {(estimate.resting + estimate.update) / GIB:.1f}")
    assert 0.6 < peak / (estimate.resting + estimate.update) < 1
