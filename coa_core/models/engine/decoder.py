"""The forward pass of the Llama family, for sampling.

A decoding step is a few thousand tiny operations, and their number sets its time. This does what
the transformers modules do with half as many, mostly in place. Tests compare the two.
"""

from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import rms_norm

from coa_core.models.architectures import Multipliers
from coa_core.models.engine.linear import Projection, Spans, read_adapter
from coa_core.models.kernels.frozen import Frozen, Precision
from coa_core.models.kernels.int8 import Int8Linear
from coa_core.models.kernels.matmul import Product, can_pack
from coa_core.models.kernels.tiles import Branch
from coa_core.models.kernels.trunks import attend_forest, plan_forest


class Decoder:
    """Takes over a model's layers, and owns a KV cache of `cache_tokens` slots."""

    mixes_adapters = True

    def __init__(self, model: Any, cache_tokens: int, precision: Precision) -> None:
        self._body, self._heads = model.model, model.config.num_attention_heads
        depth = len(model.model.layers)
        self._layers = [_Layer(model, n, cache_tokens, precision) for n in range(depth)]
        self._multipliers, head = Multipliers.of(model.config), model.lm_head
        self._head: Product
        if precision != "float32" and isinstance(head, nn.Linear) and can_pack(head.weight):
            self._head = Frozen(head.weight, head.bias, precision).logits()
        else:
            self._head = Projection(model, "lm_head")
        self.like: Tensor = self._body.norm.weight  # Other tensors copy its device and dtype.
        # With one query to a kv head, attention in bfloat16 is five times as slow.
        grouped = self._heads > model.config.num_key_value_heads
        rounded = precision == "bfloat16"
        self._like_queries: Tensor = self._layers[0].cache if rounded and grouped else self.like

    def load_adapter(self, name: str, folder: Path) -> None:
        weights = read_adapter(folder, self.like)
        for layer in self._layers:
            for projection in (layer.qkv, layer.out, layer.gate_up, layer.down):
                projection.load_adapter(name, weights)

    def head(self, hidden: Tensor) -> Tensor:
        return self._head(hidden * self._multipliers.logits)

    def __call__(
        self, tokens: Tensor, positions: Tensor, slots: Tensor, branches: list[Branch], spans: Spans
    ) -> Tensor:
        """Returns hidden states [T, width], and writes the keys and values to `slots`."""
        x, heads = self._body.embed_tokens(tokens).mul_(self._multipliers.embedding), self._heads
        residual = self._multipliers.residual
        _, _, kv_heads, width = self._layers[0].cache.shape
        forest = plan_forest(branches, heads // kv_heads, self._like_queries)
        cos, sin = (part[0, :, None] for part in self._body.rotary_emb(x, positions[None]))
        sin = torch.cat((-sin[..., : width // 2], sin[..., width // 2 :]), -1)
        for layer in self._layers:
            qkv = layer.qkv(rms_norm(x, *layer.norms["input_layernorm"]), spans)
            qkv = qkv.view(len(x), -1, width)  # [T, heads + 2 × kv heads, D]
            query, rotated = qkv[:, :heads], qkv[:, : heads + kv_heads]
            if "q_norm" in layer.norms:
                query.copy_(rms_norm(query, *layer.norms["q_norm"]))
                rotated[:, heads:] = rms_norm(rotated[:, heads:], *layer.norms["k_norm"])
            if layer.rotates:
                swapped = rotated.roll(width // 2, -1)
                rotated.mul_(cos).addcmul_(swapped, sin)
            pairs = qkv[:, heads:].to(layer.cache.dtype).unflatten(1, (2, kv_heads))
            layer.cache.index_copy_(0, slots, pairs)
            query = query.to(self._like_queries.dtype)
            attended = attend_forest(forest, query, layer.cache, layer.scale)
            x.add_(layer.out(attended.flatten(1).to(x.dtype), spans), alpha=residual)
            normed = rms_norm(x, *layer.norms["post_attention_layernorm"])
            gate, up = layer.gate_up.halves(normed, spans)
            x.add_(layer.down(layer.activation(gate).mul_(up), spans), alpha=residual)
        return self._body.norm(x)


class _Layer:
    def __init__(self, model: Any, number: int, cache_tokens: int, precision: Precision) -> None:
        modules, name = model.model.layers[number], f"model.layers.{number}"
        joined = partial(Projection, model, precision=precision)
        self.qkv = joined(*(f"{name}.self_attn.{letter}_proj" for letter in "qkv"), fused=True)
        self.out = joined(f"{name}.self_attn.o_proj")
        if hasattr(modules, "shared_mlp"):  # Granite 4 has gate and up as one layer.
            self.gate_up = joined(f"{name}.shared_mlp.input_linear")
            self.down = joined(f"{name}.shared_mlp.output_linear")
            self.activation = modules.shared_mlp.activation.forward
        else:
            self.gate_up = joined(f"{name}.mlp.gate_proj", f"{name}.mlp.up_proj")
            self.down = joined(f"{name}.mlp.down_proj")
            self.activation = modules.mlp.act_fn.forward
        attention, kv_heads = modules.self_attn, model.config.num_key_value_heads
        self.norms = {
            name.rpartition(".")[2]: (norm.weight.shape, norm.weight.data, norm.variance_epsilon)
            for name, norm in modules.named_modules()
            if name.endswith("norm")
        }
        self.scale = attention.scaling
        self.rotates = getattr(attention, "use_rope", True)  # SmolLM3 skips every fourth layer.
        like = model.model.norm.weight
        dtype = like.dtype  # Decoding is bound by cache reads, so rounded models round that too.
        if precision == "bfloat16" or isinstance(model.lm_head, Int8Linear):
            dtype = torch.bfloat16
        self.cache = like.new_empty(cache_tokens, 2, kv_heads, attention.head_dim, dtype=dtype)
