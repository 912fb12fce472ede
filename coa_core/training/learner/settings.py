"""How weights are updated, whatever the algorithm."""

from dataclasses import dataclass
from typing import Literal

from coa_core.models.settings import require_positive


@dataclass(frozen=True)
class LearnerSettings:
    learning_rate: float
    lora_rank: int | None = 16  # None trains all weights
    weight_decay: float = 0.0
    max_grad_norm: float = 1.0
    micro_batch_tokens: int = 512
    gradient_checkpointing: bool = False
    processes: int = 1  # on each node
    nodes: int = 1
    strategy: Literal["ddp", "fsdp2"] = "ddp"

    def __post_init__(self) -> None:
        require_positive(self, "learning_rate", "max_grad_norm", "micro_batch_tokens")
        require_positive(self, "processes", "nodes")
        if self.lora_rank is not None and self.lora_rank < 1:
            raise ValueError("lora_rank must be above 0, or null to train all weights")
        if not self.weight_decay >= 0:
            raise ValueError(f"weight_decay must be 0 or more, not {self.weight_decay}")
