"""Loads Hugging Face models and tokenizers, and chooses their device and dtype."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
from transformers.utils.logging import disable_progress_bar

from coa_core.models.kernels.frozen import Precision
from coa_core.models.kernels.matmul import on_x86
from coa_core.models.settings import INT8, Hardware
from coa_core.system.errors import UserError


def device_of(hardware: Hardware) -> torch.device:
    if hardware.device == "cuda" and not torch.cuda.is_available():
        raise UserError("hardware.device is cuda, but torch sees no GPU. Set it to auto or cpu.")
    if hardware.device == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    return torch.device("cuda", torch.cuda.current_device())


def dtype_of(hardware: Hardware) -> torch.dtype:
    if hardware.dtype in ("auto", "mixed"):  # most CPUs emulate bfloat16, several times slower
        return torch.bfloat16 if device_of(hardware).type == "cuda" else torch.float32
    return getattr(torch, hardware.dtype)


def precision_of(hardware: Hardware) -> Precision:
    """Returns the precision to which the products of a float32 model's frozen layers may round."""
    if hardware.dtype != "mixed" or not has_int8(hardware):
        return "float32"
    return "bfloat16" if torch.cpu._is_avx512_bf16_supported() else "int8"


def has_int8(hardware: Hardware) -> bool:
    """Returns whether the int8 kernels can run. They need an x86 CPU with AVX2."""
    return on_x86() and device_of(hardware).type == "cpu"


def context_of(config: Any, wanted: int) -> int:
    return min(wanted, getattr(config.get_text_config(), "max_position_embeddings", wanted))


@contextmanager
def reading(source: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        cause = str(error).strip().splitlines()[0]
        raise UserError(
            f"Cannot load the model {source!r}: {cause}\n"
            "Give the Hugging Face name or the folder of a causal language model."
        ) from error


def load_config(source: str) -> Any:
    with reading(source):
        return AutoConfig.from_pretrained(source.removesuffix(INT8))


def load_tokenizer(source: str) -> Any:
    with reading(source):
        return AutoTokenizer.from_pretrained(source.removesuffix(INT8))


def load_model(source: str, device: torch.device, dtype: torch.dtype | str) -> Any:
    disable_progress_bar()
    if device.type == "cpu":
        keep_freed_memory()
    with reading(source):
        # By default, transformers would download kernels from the Hub and run them on a GPU.
        model: Any = AutoModelForCausalLM.from_pretrained(
            source.removesuffix(INT8), dtype=dtype, use_kernels=False
        )
    return model.to(device)


def return_freed_memory() -> None:
    """Returns freed memory to the system, for example once dense weights are packed."""
    if torch.cuda.is_initialized():
        torch.cuda.empty_cache()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def keep_freed_memory() -> None:
    """Stops glibc from unmapping large freed tensors, whose pages would fault in again."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        fast_bins, trim_threshold, mmap_threshold = 1, -1, -3
        mallopt(fast_bins, 0)  # else scraps of alignment keep freed tensors from being reused
        for size in (32 << 20, 256 << 20):  # older versions accept only the first
            mallopt(mmap_threshold, size)
        mallopt(trim_threshold, -1)  # Only `return_freed_memory` trims the heap.
