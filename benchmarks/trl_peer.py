"""What both TRL peers share: our LoRA, and TRL's fastest settings on the device."""

from typing import Any

import torch
from peft import LoraConfig

from benchmarks.work import LORA_RANK, Setup


def lora() -> LoraConfig:
    return LoraConfig(
        task_type="CAUSAL_LM", r=LORA_RANK, lora_alpha=2 * LORA_RANK, target_modules="all-linear"
    )


def arguments(setup: Setup) -> dict[str, Any]:
    return {
        "output_dir": str(setup.scratch / "trl"),
        "model_init_kwargs": {"dtype": setup.dtype},
        "use_cpu": setup.device == "cpu",
        "bf16": setup.dtype == torch.bfloat16,  # on by default, and slow on most CPUs
        "gradient_checkpointing": False,  # on by default, and a third more work
        "optim": "adamw_torch_fused",
        "report_to": "none",
        "save_strategy": "no",
        "logging_strategy": "no",
        "disable_tqdm": True,
    }
