"""The model and the inputs that both sides of a benchmark get."""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any, ClassVar

import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoModelForCausalLM, LlamaConfig, PreTrainedTokenizerFast

from coa_core.models.loading import device_of, dtype_of, load_tokenizer, precision_of
from coa_core.models.settings import Hardware

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
NEW_TOKENS = 64
LORA_RANK = 16
_RANDOM = "random"  # a file in the folder of a model with random weights


@dataclass(frozen=True)
class Setup:
    model: str
    hardware: Hardware
    scratch: Path
    repeats: int
    prompt_tokens: int

    @property
    def device(self) -> str:
        return device_of(self.hardware).type

    @property
    def is_random(self) -> bool:
        return (Path(self.model) / _RANDOM).exists()

    @property
    def dtype(self) -> torch.dtype:
        """For the peers, whose counterpart of mixed precision is bfloat16."""
        rounded = precision_of(self.hardware) == "bfloat16"
        return torch.bfloat16 if rounded else dtype_of(self.hardware)

    def prompts(self, count: int, repeat: int) -> list[str]:
        """Words of one token each. Every repeat has new ones, so no cache carries over."""
        tokenizer, rng = load_tokenizer(self.model), random.Random(repeat)
        words = [f" {tokenizer.decode([id_]).strip()}" for id_ in range(1000, 5000)]
        words = [w for w in words if w[1:].isalpha() and len(tokenizer.tokenize(w)) == 1]
        return ["".join(rng.choices(words, k=self.prompt_tokens)) for _ in range(count)]


def rl_settings(**changes: Any) -> Any:
    """The defaults of `rl` that its loop reads, for a machine without pydantic."""
    sampling = {"steps": 50, "tasks_per_step": 32, "group_size": 8, "temperature": 1.0}
    sampling |= {"drop_uniform": True, "sampling_rounds": 4, "max_staleness": 0}
    loss = {"advantage": "group", "mean_over": "tokens", "mini_batches": 1, "repairs": 2}
    clips = {"clip_low": 0.2, "clip_high": 0.28, "dual_clip": 10.0, "correction_cap": 2.0}
    return SimpleNamespace(
        **sampling | loss | clips | {"kl_weight": 0.0} | changes, rate=lambda _: 1
    )


class Stopwatch:
    wait_for_turn: ClassVar[Callable[[], None]] = staticmethod(lambda: None)  # before each lap

    def __init__(self) -> None:
        self.laps: list[float] = []
        self._started = 0.0

    def start(self) -> None:
        Stopwatch.wait_for_turn()
        self._started = _now()

    def stop(self) -> None:
        self.laps.append(_now() - self._started)

    @contextmanager
    def lap(self) -> Iterator[None]:
        self.start()
        yield
        self.stop()


def _now() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def prepare(
    device: Any, scratch: Path, repeats: int, prompt_tokens: int, dtype: Any, model: str | None
) -> Setup:
    hardware = Hardware(device, dtype)
    if not model:
        model = SMALL if device_of(hardware).type == "cpu" else random_model(scratch / "model")
    return Setup(model, hardware, scratch, repeats, prompt_tokens)


def random_model(folder: Path, shrink: int = 1) -> str:
    """Random weights in the shape of Qwen2.5-3B, with a word a token: nothing is downloaded."""
    letters = str.maketrans("0123456789", "abcdefghij")
    words = [
        "<end>",
        *(str(number).translate(letters) for number in range(1, 151_936 // min(shrink, 16))),
    ]
    core = Tokenizer(models.WordLevel({word: id_ for id_, word in enumerate(words)}, "<end>"))
    core.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=core, eos_token="<end>", pad_token="<end>")
    tokenizer.chat_template = "{% for m in messages %}{{ m.content }} <end> {% endfor %}"
    tokenizer.save_pretrained(folder)
    (folder / _RANDOM).touch()
    config = LlamaConfig(
        vocab_size=len(words),
        hidden_size=2048 // shrink,
        intermediate_size=11008 // shrink,
        num_hidden_layers=36 // shrink,
        num_attention_heads=16,
        num_key_value_heads=2,
        max_position_embeddings=32768,
        tie_word_embeddings=True,
        eos_token_id=0,
    )
    with device_of(Hardware()):
        AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    return str(folder)
