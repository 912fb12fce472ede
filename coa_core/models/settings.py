"""Settings of models and samplers: dataclasses, because this package does without pydantic."""

from dataclasses import dataclass, field
from typing import Literal

BackendName = Literal["torch", "vllm"]


def require_positive(settings: object, *names: str) -> None:
    for name in names:
        if not (value := getattr(settings, name)) > 0:
            raise ValueError(f"{name} must be above 0, not {value}")


@dataclass(frozen=True)
class Hardware:
    device: Literal["auto", "cpu", "cuda"] = "auto"
    dtype: Literal["auto", "float32", "bfloat16"] = "auto"


@dataclass(frozen=True)
class VllmSettings:
    urls: dict[str, tuple[str, ...]] = field(default_factory=dict)  # base model -> its replicas
    python: str | None = None
    gpu_memory: float = 0.4
    sleep: bool = False
    max_lora_rank: int = 16
    max_loras: int = 4
    startup_s: float = 900
    args: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        require_positive(self, "gpu_memory", "max_lora_rank", "max_loras", "startup_s")
        if self.gpu_memory > 1:
            raise ValueError(f"gpu_memory is a share of the GPU, at most 1, not {self.gpu_memory}")


@dataclass(frozen=True)
class SamplerSettings:
    deterministic: bool = True
    context_tokens: int = 4096
    cache_tokens: int = 20000
    max_batch: int = 64
    rows_per_checkpoint: int = 512
    vllm: VllmSettings = VllmSettings()

    def __post_init__(self) -> None:
        require_positive(self, "context_tokens", "cache_tokens", "max_batch", "rows_per_checkpoint")
        if self.cache_tokens < self.context_tokens:
            raise ValueError("cache_tokens must be at least context_tokens: raise the first")
