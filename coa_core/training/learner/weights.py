"""Loads, cheaply copies and saves trainable models."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from torch import Tensor, nn

from coa_core.models.architectures import lora_targets
from coa_core.models.folders import adapter_config, base_of, refuse_other_base
from coa_core.models.loading import device_of, dtype_of, load_model
from coa_core.models.settings import Hardware
from coa_core.system.errors import UserError


def load_trainable(
    source: str, lora_rank: int | None, hardware: Hardware, seed: int, to_shard: bool = False
) -> Any:
    """Loads a model to train. An adapter is continued, or merged if all weights are trained.

    A model `to_shard` stays on the CPU as it was stored, where processes share its pages.
    """
    adapter = adapter_config(source)
    if adapter and lora_rank not in (None, adapter["r"]):
        raise UserError(
            f"{source} is an adapter of rank {adapter['r']}, and cannot go on at rank {lora_rank}. "
            f"Set this stage's learner.lora_rank to {adapter['r']}, or to null for all weights."
        )
    # Trained weights stay in float32: updates of 1e-6 would vanish in bfloat16.
    dtype = dtype_of(hardware) if lora_rank else torch.float32
    stored = to_shard and not (lora_rank or adapter)
    device = torch.device("cpu") if to_shard else device_of(hardware)
    model = load_model(base_of(source), device, "auto" if stored else dtype)
    if adapter:
        refuse_other_base(source)
        model = PeftModel.from_pretrained(
            model, source, is_trainable=True, torch_device=str(device)
        )
        if lora_rank is None:
            model = model.merge_and_unload().requires_grad_(True)
    elif lora_rank:
        torch.manual_seed(seed)
        lora = LoraConfig(
            task_type="CAUSAL_LM",
            r=lora_rank,
            lora_alpha=2 * lora_rank,
            target_modules=lora_targets(model),
        )
        model = get_peft_model(model, lora)
    used = {*model.get_decoder().parameters(), *model.get_output_embeddings().parameters()}
    for weight in set(model.parameters()) - used if _has_other_towers(model) else ():
        weight.requires_grad_(False)  # DDP would wait for their gradients
    for module in model.modules():  # with dropout the learner would disagree with the sampler
        if isinstance(module, nn.Dropout):
            module.p = 0.0
        for name, value in vars(module).items():
            if "drop" in name and isinstance(value, float):
                setattr(module, name, 0.0)
    return model


def value_head(model: Any) -> nn.Linear:
    """Returns a zero-initialised value head, which is used in place of the LM head."""
    unused = model.get_output_embeddings().weight
    if unused is not model.get_input_embeddings().weight:
        unused.requires_grad_(False)
    head = nn.Linear(unused.shape[1], 1, device=unused.device)
    for weight in head.parameters():
        nn.init.zeros_(weight)
    return head


def fork(model: Any) -> Any:
    """Returns a copy with its own trainable weights, which shares the frozen ones."""
    return copy.deepcopy(model, {id(p): p for p in model.parameters() if not p.requires_grad})


def share_frozen(model: Any, others: Sequence[Any]) -> None:
    for other in others:
        adapters = isinstance(model, PeftModel) and isinstance(other, PeftModel)
        if adapters and other.config.name_or_path == model.config.name_or_path:
            theirs = {n: p for n, p in other.named_parameters() if not p.requires_grad}
            for name, weight in model.named_parameters():
                if not weight.requires_grad and name in theirs:
                    weight.data = theirs[name].data
            return


def save(model: Any, tokenizer: Any, folder: Path, state: dict[str, Tensor] | None) -> None:
    if isinstance(model, PeftModel):
        for config in model.peft_config.values():
            if isinstance(config.target_modules, set):  # saved in a different order each time
                config.target_modules = sorted(config.target_modules)
        model.save_pretrained(folder, state_dict=state, save_embedding_layers=False)
        (folder / "README.md").unlink(missing_ok=True)  # a model card with nothing filled in
    else:
        model.save_pretrained(folder, state_dict=state)
    tokenizer.save_pretrained(folder)


def _has_other_towers(model: Any) -> bool:
    return model.config.get_text_config() is not model.config
