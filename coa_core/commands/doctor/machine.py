"""Checks of the sandbox, the disk and memory. Sizes are estimates from the models' shapes."""

import shutil
from functools import cache

import psutil
import torch
from transformers import AutoModelForCausalLM

from coa_core.commands.doctor.needs import Caution, Needs
from coa_core.models.loading import base_of, device_of, dtype_of, load_config
from coa_core.sandbox.runner import Sandbox
from coa_core.system.errors import UserError
from coa_core.training.learner.settings import LearnerSettings

_GB = 1e9
_LORA_SHARE = 0.04  # of a model's weights at rank 16, at the most


async def sandbox(needs: Needs) -> str:
    box = Sandbox(needs.params["rl"].sandbox)
    run = await box.run("print(6 * 7)")
    if run.stdout.strip() != "42":
        raise UserError(
            f"Python does not run ({run.failure}). Raise sandbox.memory_mb or timeout_s."
        )
    if not box.isolated:
        raise Caution("code runs with weak confinement. Install bubblewrap: apt install bubblewrap")
    return "Python runs under bubblewrap"


async def disk(needs: Needs) -> str:
    """Trained weights are kept as output, in DVC's cache, with Adam's in two checkpoints, and as
    up to three best ones on dev."""
    trained = sum(_trainable(*each) for stage in needs.learners.values() for each in stage)
    needed, free = 0.5 * _GB + 11 * 4 * trained, shutil.disk_usage(".").free
    found = (
        f"{free / _GB:.0f} GB are free, and the run needs about {needed / _GB:.1f} beside downloads"
    )
    if free < needed:
        raise UserError(f"{found}. Free some space, or move the workspace.")
    return found


async def memory(needs: Needs) -> str:
    device = device_of(needs.params["rl"].hardware)
    on_gpu = device.type == "cuda"
    free = torch.cuda.mem_get_info(device)[0] if on_gpu else psutil.virtual_memory().available

    def sampling(*keys: str) -> list[float]:
        return sorted((_sampler(source, needs) for source in needs.sampled(*keys)), reverse=True)

    resident = needs.params["xmas_bench"].xmas.resident
    sizes = {
        "the teacher": sum(sampling("teacher")),
        "X-MAS": sum(sampling("xmas")[:resident]),
        "a single model": sum(sampling("")[:1]),
    } | {stage: _training(stage, needs) for stage in needs.learners}
    largest = max(sizes, key=sizes.__getitem__)
    needed = sizes[largest] + sum(sampling("judge", "tools")) + 1.5 * _GB
    found = f"{free / _GB:.0f} GB are free on the {device.type}"
    found += f", and {largest} needs about {needed / _GB:.1f}"
    if free < needed:
        raise UserError(
            f"{found}. Lower sampler.cache_tokens, or use LoRA, fsdp2 or a smaller model."
        )
    return found


def _sampler(source: str, needs: Needs) -> float:
    shared, config = needs.params["rl"], load_config(base_of(source)).get_text_config()
    heads = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
    head = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    cached = 2 * config.num_hidden_layers * heads * head * shared.sampler.cache_tokens
    return dtype_of(shared.hardware).itemsize * (weights_of(source) + cached)


def _training(stage: str, needs: Needs) -> float:
    """Adapters share their base, in the learner and the sampler. Full weights share nothing."""
    total, bases = 0.0, set[str]()
    for source, learner in needs.learners[stage]:
        shards = learner.processes * learner.nodes if learner.strategy == "fsdp2" else 1
        total += 16 * _trainable(source, learner) / shards
        if learner.lora_rank and source in bases:
            continue
        if learner.lora_rank:
            bases.add(source)
            total += dtype_of(needs.params["rl"].hardware).itemsize * weights_of(source) / shards
        total += _sampler(source, needs) * (stage != "sft")
    return total


def _trainable(source: str, learner: LearnerSettings) -> float:
    rank = learner.lora_rank
    return weights_of(source) * (min(1, _LORA_SHARE * rank / 16) if rank else 1)


@cache
def weights_of(source: str) -> int:
    with torch.device("meta"):
        return AutoModelForCausalLM.from_config(load_config(base_of(source))).num_parameters()
