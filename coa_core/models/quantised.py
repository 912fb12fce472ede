"""Loads an inference-only model in int8, one weight matrix at a time."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import torch
from accelerate import init_empty_weights
from accelerate.utils import set_module_tensor_to_device
from safetensors import safe_open
from torch import Tensor, nn
from transformers import AutoModelForCausalLM
from transformers.utils import cached_file

from coa_core.models.architectures import is_llama_like
from coa_core.models.kernels.int8 import Int8Linear
from coa_core.models.loading import keep_freed_memory, load_config, load_tokenizer, reading
from coa_core.models.rendering import Renderer
from coa_core.system.errors import UserError

# The outlier channels are those that are largest on this conversation.
_CALIBRATION = (
    ("user", "The mill at Orly (built 1784) ground 35 sacks a day. How many is that in 12 days?"),
    ("assistant", "It ground 35 * 12 = 420 sacks.\n```py\nfor n in (1, 2):\n    print(n / 3)\n```"),
    ("user", 'Who owned it? Reply as {"name": ...}, or say "I don\'t know".'),
    ("assistant", "No source names its owner, so I would search for **Moulin d'Orly** first."),
)


def load_int8(source: str) -> Any:
    """Returns a float32 transformers model with int8 linear layers and its stored embedding."""
    with reading(source), init_empty_weights():
        model = AutoModelForCausalLM.from_config(load_config(source), dtype=torch.float32).eval()
        files = _weight_files(source)
    model.requires_grad_(False)
    names = {module: name for name, module in model.named_modules()}
    embedding, head = model.get_input_embeddings(), model.get_output_embeddings()
    embedded = f"{names[embedding]}.weight"

    def read(name: str) -> Tensor:
        if name == f"{names[head]}.weight" and model.config.tie_word_embeddings:
            return embedding.weight.data
        if name not in files:
            raise UserError(f"{source} stores no weight named {name}. Name it without `:int8`.")
        with safe_open(files[name], "pt") as file:  # Closing it frees the pages that were read.
            return file.get_tensor(name).clone()

    for module, name in names.items():
        if type(module) is nn.Linear:
            bias = None if module.bias is None else read(f"{name}.bias").float()
            layer = Int8Linear(partial(read, f"{name}.weight"), module.out_features, bias)
            model.set_submodule(name, layer)
    for name, _ in list(model.named_parameters()):
        value = read(name)
        dtype = value.dtype if name == embedded else torch.float32
        set_module_tensor_to_device(model, name, "cpu", value, dtype, clear_cache=False)
    embedding.register_forward_hook(lambda module, inputs, output: output.float())
    with torch.inference_mode():
        model(input_ids=torch.tensor([_calibration_tokens(source)]), use_cache=False)
    keep_freed_memory()
    return model


def takes_adapters_in_int8(source: str) -> bool:
    """Only our own decoder puts adapters on int8 layers, which are read from safetensors."""
    try:
        return is_llama_like(load_config(source)) and "model.norm.weight" in _weight_files(source)
    except OSError:
        return False


def _weight_files(source: str) -> dict[str, str]:
    """Maps each weight's name to the file that holds it."""
    index = cached_file(
        source, "model.safetensors.index.json", _raise_exceptions_for_missing_entries=False
    )
    shards = json.loads(Path(index).read_bytes())["weight_map"].values() if index else ()
    files: dict[str, str] = {}
    for shard in set(shards) or ["model.safetensors"]:
        with safe_open(path := cached_file(source, shard), "pt") as file:
            files |= dict.fromkeys(file.keys(), path)
    return files


def _calibration_tokens(source: str) -> list[int]:
    messages: Any = [{"role": role, "content": text} for role, text in _CALIBRATION]
    return Renderer(load_tokenizer(source)).prompt([*messages, {"role": "user", "content": "Why?"}])
