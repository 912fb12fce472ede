"""Settings of models and samplers: dataclasses, because this package does without pydantic."""

from dataclasses import dataclass, field, replace
from typing import Literal

from coa_core.system.secrets import FromEnvironment

BackendName = Literal["torch", "vllm"]
INT8 = ":int8"  # After a model's name or folder, it has that model loaded in int8.


def require_positive(settings: object, *names: str) -> None:
    for name in names:
        if not (value := getattr(settings, name)) > 0:
            raise ValueError(f"{name} must be above 0, not {value}")


def _require_share(share: float | None) -> None:
    if share is not None and not 0 < share <= 1:
        raise ValueError(f"gpu_memory is a share of the GPU, above 0 and at most 1, not {share}")


@dataclass(frozen=True)
class Hardware:
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Local models run on this device. `auto` takes a GPU if there is one."""
    dtype: Literal["auto", "float32", "bfloat16", "mixed"] = "auto"
    """Local models compute in this precision. `auto` is float32 on a CPU and bfloat16 on a GPU,
    and `mixed` trains faster on x86 CPUs, in bfloat16 or int8."""

    execution_only = ("device",)


@dataclass(frozen=True)
class Placement:
    gpus: tuple[int, ...] | None = None
    """The model's servers run on these GPUs, counted from 0 among the visible ones."""
    tensor_parallel: int | None = None
    """Each replica of the model is split over this many GPUs."""
    gpu_memory: float | None = None
    """Each of the model's servers takes this share of its GPUs' memory."""
    sleep: bool | None = None
    """Whether the model's servers free their GPU memory for the learner during updates."""

    def __post_init__(self) -> None:
        _require_share(self.gpu_memory)
        if self.tensor_parallel is not None:
            require_positive(self, "tensor_parallel")
        if (gpus := self.gpus) is not None:
            if not gpus or min(gpus) < 0 or len(set(gpus)) < len(gpus):
                raise ValueError("gpus must list different numbers from 0 upward")
            if len(gpus) % (self.tensor_parallel or 1):
                raise ValueError("the number of gpus must be a multiple of tensor_parallel")

    @property
    def replicas(self) -> list[tuple[int, ...]]:
        """Returns each replica's GPUs. On a CPU there is one replica, with no GPU."""
        gpus, split = self.gpus or (), self.tensor_parallel or 1
        return [gpus[at : at + split] for at in range(0, len(gpus), split)] or [()]


@dataclass(frozen=True)
class VllmSettings:
    urls: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """These are the addresses of vLLM servers that already run, by model name. For any other
    model, the stage starts a server."""
    python: str | None = None
    """vLLM servers are started with this Python interpreter, by default the pipeline's own."""
    gpu_memory: float | None = None
    """Each vLLM server that a stage starts takes this share of its GPUs' memory. By default the
    plan for the devices works out each share."""
    sleep: bool = False
    """With `true` every vLLM server frees its GPU memory during updates, running replicas too.
    Otherwise only those do that a stage starts on the learner's GPUs."""
    models: dict[str, Placement] = field(default_factory=dict)
    """Fixes parts of the plan for the devices, by the model's name as `coa doctor` prints it."""
    max_lora_rank: int = 16
    """A vLLM server that a stage starts accepts LoRA adapters of this rank, or of the largest that
    the pipeline trains if that is more."""
    max_loras: int = 4
    """A vLLM server that a stage starts runs this many adapters in one batch."""
    startup_s: float = 900
    """A stage waits this many seconds for a vLLM server to start."""
    args: tuple[str | FromEnvironment, ...] = ()
    """These arguments are added to the command line of each vLLM server that a stage starts.
    One that is a key is written `{env: NAME}`."""

    def __post_init__(self) -> None:
        require_positive(self, "max_lora_rank", "max_loras", "startup_s")
        _require_share(self.gpu_memory)
        if any(str(each).startswith(("--api-key", "--api_key")) for each in self.args):
            raise ValueError("a server that a stage starts is on loopback; leave out --api-key")

    def wish(self, model: str) -> Placement:
        """Returns the parts of the model's placement that these settings fix."""
        own = self.models.get(model, Placement())
        sleep = (self.sleep or None) if own.sleep is None else own.sleep
        return replace(own, gpu_memory=own.gpu_memory or self.gpu_memory, sleep=sleep)


@dataclass(frozen=True)
class SamplerSettings:
    deterministic: bool = True
    """If this is true, the torch backend forms the same batches in every run. With `false`, no
    episode waits for another's tool."""
    context_tokens: int = 4096
    """A prompt and its reply may have this many tokens, unless the model's own limit is lower."""
    cache_tokens: int = 20000
    """With the torch backend, each model's KV cache holds this many tokens."""
    max_batch: int = 64
    """The torch backend decodes this many sequences in one step, and twice as many tasks are
    under way at once."""
    rows_per_checkpoint: int = 512
    """A stage that needs repeatable batches, such as `comas_audit`, saves its work after this many
    tasks. It waits for the slowest of them each time."""
    vllm: VllmSettings = VllmSettings()

    execution_only = ("deterministic", "cache_tokens", "max_batch", "rows_per_checkpoint", "vllm")

    def __post_init__(self) -> None:
        require_positive(self, "context_tokens", "cache_tokens", "max_batch", "rows_per_checkpoint")
        if self.cache_tokens < self.context_tokens:
            raise ValueError("cache_tokens must be at least context_tokens: raise the first")
