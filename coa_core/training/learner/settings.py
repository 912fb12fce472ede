"""How weights are updated, whatever the algorithm."""

from dataclasses import dataclass
from typing import Literal

from coa_core.models.settings import require_positive


@dataclass(frozen=True)
class LearnerSettings:
    learning_rate: float
    """AdamW's. SFT warms it up and decays it."""
    lora_rank: int | None = 16
    """`null` trains all weights."""
    weight_decay: float = 0.0
    """AdamW's."""
    max_grad_norm: float = 1.0
    """A longer gradient is scaled down to it."""
    micro_batch_tokens: int = 512
    """Bounds memory, and does not change the update."""
    gradient_checkpointing: bool = False
    """Less memory, for a second forward pass."""
    processes: int = 1
    """On each node, one a GPU."""
    nodes: int = 1
    """Started by `run.node_launcher`."""
    strategy: Literal["ddp", "fsdp2"] = "ddp"
    """`fsdp2` shards weights and optimiser."""

    def __post_init__(self) -> None:
        require_positive(self, "learning_rate", "max_grad_norm", "micro_batch_tokens")
        require_positive(self, "processes", "nodes")
        if self.lora_rank is not None and self.lora_rank < 1:
            raise ValueError("lora_rank must be above 0, or null to train all weights")
        if not self.weight_decay >= 0:
            raise ValueError(f"weight_decay must be 0 or more, not {self.weight_decay}")
