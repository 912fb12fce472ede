"""Sampling through a model's own forward pass, for architectures that are not Llama's."""

from pathlib import Path
from typing import Any

from peft import PeftModel
from torch import Tensor

from coa_core.models.architectures import logits_of
from coa_core.models.engine.linear import Spans
from coa_core.models.kernels.attention import Scores, use_tree_attention
from coa_core.models.kernels.tiles import Branch, Tiled, pair


class Adapters:
    """Holds a model's PEFT adapters, with one active at a time. "" is the base model."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._peft: Any = None
        self._in_use: str | None = ""

    def load(self, name: str, folder: Path) -> None:
        if self._peft is None:
            self._peft = PeftModel.from_pretrained(self._model, str(folder), adapter_name=name)
        else:
            self._peft.load_adapter(str(folder), adapter_name=name)
        self._in_use = None

    def use(self, name: str) -> None:
        if name == self._in_use:
            return
        if name:
            self._peft.base_model.enable_adapter_layers()
            self._peft.set_adapter(name, inference_mode=True)
        else:
            self._peft.base_model.disable_adapter_layers()
        self._in_use = name


class OwnDecoder:
    """Runs any model whose tokens interact only in attention, and owns its KV cache."""

    mixes_adapters = False

    def __init__(self, model: Any, cache_tokens: int) -> None:
        use_tree_attention(model)
        self._model, self._adapters, self._slots = model, Adapters(model), cache_tokens
        self._caches: dict[int, Tensor] = {}  # by layer, since layers may differ in their heads
        self.like: Tensor = model.get_input_embeddings().weight

    def load_adapter(self, name: str, folder: Path) -> None:
        self._adapters.load(name, folder)

    def head(self, hidden: Tensor) -> Tensor:
        return logits_of(self._model, hidden)

    def __call__(
        self, tokens: Tensor, positions: Tensor, slots: Tensor, branches: list[Branch], spans: Spans
    ) -> Tensor:
        ((adapter, _),), tiled = spans, Tiled(branches)

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, scores: Scores) -> Tensor:
            pairs = pair(key, value)
            if layer not in self._caches:
                self._caches[layer] = pairs.new_empty(self._slots, *pairs.shape[1:])
            return tiled(query, self._caches[layer].index_copy_(0, slots, pairs), scores)

        self._adapters.use(adapter)
        return self._model.get_decoder()(
            input_ids=tokens[None], position_ids=positions[None], use_cache=False, attend=attend
        ).last_hidden_state[0]
