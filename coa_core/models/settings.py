"""Settings of models and samplers: dataclasses, because this package does without pydantic."""

from dataclasses import dataclass, field
from typing import Literal

BackendName = Literal["torch", "vllm"]
INT8 = ":int8"  # After a model's name or folder, it has that model loaded in int8.


def require_positive(settings: object, *names: str) -> None:
    for name in names:
        if not (value := getattr(settings, name)) > 0:
            raise ValueError(f"{name} must be above 0, not {value}")


@dataclass(frozen=True)
class Hardware:
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`auto` is a GPU if there is one."""
    dtype: Literal["auto", "float32", "bfloat16", "mixed"] = "auto"
    """`auto` is float32 on a CPU and bfloat16 on a GPU. `mixed` is faster on recent CPUs."""


@dataclass(frozen=True)
class VllmSettings:
    urls: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """Running replicas, by model name. A model without any gets a server of its own."""
    python: str | None = None
    """The interpreter of a separate vLLM environment."""
    gpu_memory: float = 0.4
    """The share of the GPU that each started server takes."""
    sleep: bool = False
    """Gives that memory to the learner during updates."""
    max_lora_rank: int = 16
    """Of a started server."""
    max_loras: int = 4
    """Adapters in one of its batches."""
    startup_s: float = 900
    """How long it may take to start."""
    args: tuple[str, ...] = ()
    """Further arguments for it."""

    def __post_init__(self) -> None:
        require_positive(self, "gpu_memory", "max_lora_rank", "max_loras", "startup_s")
        if self.gpu_memory > 1:
            raise ValueError(f"gpu_memory is a share of the GPU, at most 1, not {self.gpu_memory}")


@dataclass(frozen=True)
class SamplerSettings:
    deterministic: bool = True
    """torch: the same batches in every run. `false` never waits for a tool."""
    context_tokens: int = 4096
    """The longest sequence, unless the model's own limit is lower."""
    cache_tokens: int = 20000
    """torch: the size of each model's KV cache."""
    max_batch: int = 64
    """torch: sequences in one step. Twice as many tasks are under way at once."""
    rows_per_checkpoint: int = 512
    """Attempts between checkpoints. The batch drains at each."""
    vllm: VllmSettings = VllmSettings()

    def __post_init__(self) -> None:
        require_positive(self, "context_tokens", "cache_tokens", "max_batch", "rows_per_checkpoint")
        if self.cache_tokens < self.context_tokens:
            raise ValueError("cache_tokens must be at least context_tokens: raise the first")
