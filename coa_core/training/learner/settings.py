"""How weights are updated, whatever the algorithm."""

from dataclasses import dataclass
from typing import Literal

from coa_core.models.settings import require_positive


@dataclass(frozen=True)
class LearnerSettings:
    learning_rate: float
    """This is AdamW's learning rate. SFT warms it up and then lowers it linearly."""
    lora_rank: int | None = 16
    """A LoRA adapter of this rank is trained. With `null`, all weights are."""
    weight_decay: float = 0.0
    """This is AdamW's weight decay."""
    max_grad_norm: float = 1.0
    """A gradient with a larger norm is scaled down to this norm."""
    micro_batch_tokens: int = 2048
    """One forward pass takes about this many tokens. It bounds memory, and leaves the update the
    same."""
    gradient_checkpointing: bool = False
    """Computes each layer's activations a second time, to use less memory."""
    processes: int = 1
    """Each node runs this many training processes, one for each GPU."""
    nodes: int = 1
    """Training runs on this many machines, which `run.node_launcher` starts."""
    strategy: Literal["ddp", "fsdp2"] = "ddp"
    """With `ddp` each process holds the whole model, and `fsdp2` shards weights and optimiser."""

    execution_only = (
        "micro_batch_tokens",
        "gradient_checkpointing",
        "processes",
        "nodes",
        "strategy",
    )

    def __post_init__(self) -> None:
        require_positive(self, "learning_rate", "max_grad_norm", "micro_batch_tokens")
        require_positive(self, "processes", "nodes")
        if self.lora_rank is not None and self.lora_rank < 1:
            raise ValueError("lora_rank must be above 0, or null to train all weights")
        if not self.weight_decay >= 0:
            raise ValueError(f"weight_decay must be 0 or more, not {self.weight_decay}")
