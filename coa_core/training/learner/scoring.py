"""A number for each of a pack's trained tokens, row after row: its log-probability, or with a
value head the value of the state before it."""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention.flex_attention import BlockMask, create_block_mask, flex_attention
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint

from coa_core.models.kernels.attention import Attend, use_tree_attention
from coa_core.models.kernels.tiles import attend_tiles, pair, plan_tiles
from coa_core.training.learner.packing import Pack

CHUNK_LOGITS = 1 << 25  # 128 MB of float32 at a time, whatever the vocabulary and length


class TreeScorer(nn.Module):
    def __init__(self, model: Any, value_head: nn.Linear | None = None) -> None:
        super().__init__()
        self.model, self.value_head = model, value_head
        use_tree_attention(model)

    def forward(self, pack: Pack, temperature: float) -> Tensor:
        device = self.model.device
        attend = _block_sparse(pack, device) if device.type == "cuda" else self._tiled(pack)
        hidden = self.model.get_decoder()(
            input_ids=torch.tensor([pack.tokens], device=device),
            position_ids=torch.tensor([pack.positions], device=device),
            use_cache=False,
            attend=attend,
        ).last_hidden_state[0]
        pairs = zip(pack.rows, pack.branches, strict=True)
        nodes = np.concatenate([branch.path[np.array(row.trained) - 1] for row, branch in pairs])
        before = torch.from_numpy(nodes).to(device)
        if self.value_head:
            return self.value_head(hidden[before].float())[:, 0].float()
        head = self.model.get_output_embeddings()
        return target_logprobs(head, hidden, before, _targets(pack, device), temperature)

    def _tiled(self, pack: Pack) -> Attend:
        tiles = plan_tiles(pack.branches, self.model.config, self.model.lm_head.weight)
        return lambda _, query, key, value, scale: attend_tiles(
            tiles, query[0].transpose(0, 1), pair(key, value), scale
        )[None]


def tree_mask(pack: Pack, device: torch.device) -> BlockMask:
    last = torch.from_numpy(pack.last_descendants()).to(device)
    size = len(last)
    last = nn.functional.pad(last, (0, -size % 128), value=-1)  # kernels read whole blocks
    build = _compiled(create_block_mask) if device.type == "cuda" else create_block_mask
    return build(lambda b, h, q, k: (k <= q) & (q <= last[k]), None, None, size, size, device)


def _block_sparse(pack: Pack, device: torch.device) -> Attend:
    mask = tree_mask(pack, device)

    def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
        query, key = query.to(value.dtype), key.to(value.dtype)  # rotation undoes autocast
        attention = _compiled(flex_attention)
        return attention(
            query, key, value, block_mask=mask, scale=scale, enable_gqa=True
        ).transpose(1, 2)

    return attend


@cache
def _compiled(function: Any) -> Any:
    """Uncompiled, both flex functions would build the whole square."""
    return torch.compile(function, dynamic=True)


class _PickedLogSoftmax(torch.autograd.Function):
    """log_softmax(logits / T)[rows, tokens] in one buffer, where autograd takes four.

    It uses up `logits`: they become the probabilities, and then the gradient.
    """

    @staticmethod
    def forward(ctx: Any, logits: Tensor, rows: Tensor, tokens: Tensor, heat: float) -> Tensor:
        shifted = logits.data.sub_(logits.amax(-1, keepdim=True)).div_(heat)
        picked = shifted[rows, tokens]
        totals = shifted.exp_().sum(-1)
        ctx.save_for_backward(shifted, totals, rows, tokens)
        ctx.heat = heat
        return picked - totals.log()[rows]

    @staticmethod
    def backward(ctx: Any, d_picked: Tensor) -> tuple[Tensor, None, None, None]:
        masses, totals, rows, tokens = ctx.saved_tensors
        d_picked = d_picked / ctx.heat
        d_rows = torch.zeros_like(totals).index_add_(0, rows, d_picked)
        d_logits = masses.mul_((-d_rows / totals)[:, None])
        return d_logits.index_put_((rows, tokens), d_picked, accumulate=True), None, None, None


def target_logprobs(
    head: nn.Linear, hidden: Tensor, nodes: Tensor, targets: Tensor, temperature: float
) -> Tensor:
    """log p(targets[i] | node nodes[i]). Logits are made once a node, a chunk at a time."""
    distinct, row_of = nodes.unique(return_inverse=True)
    size = max(1, CHUNK_LOGITS // head.out_features)

    def pick(states: Tensor, rows: Tensor, tokens: Tensor) -> Tensor:
        return _PickedLogSoftmax.apply(head(states).float(), rows, tokens, temperature)

    if len(distinct) <= size:
        return pick(hidden[distinct], row_of, targets)
    result = hidden.new_zeros(len(targets), dtype=torch.float32)
    for chunk, states in enumerate(hidden[distinct].split(size)):
        mine = row_of // size == chunk
        inputs = (states, row_of[mine] % size, targets[mine])
        result[mine] = checkpoint(pick, *inputs, use_reentrant=False)
    return result


class PlainScorer(nn.Module):
    """Any causal model, on a right-padded batch through its own forward pass."""

    def __init__(self, model: Any, value_head: nn.Linear | None = None) -> None:
        super().__init__()
        self.model, self.value_head = model, value_head

    def forward(self, pack: Pack, temperature: float) -> Tensor:
        device = self.model.device
        inputs = [torch.from_numpy(row.inputs) for row in pack.rows]
        mask = pad_sequence([torch.ones_like(tokens) for tokens in inputs], batch_first=True)
        positions = torch.tensor([p - 1 for row in pack.rows for p in row.trained], device=device)
        rows = [index for index, row in enumerate(pack.rows) for _ in row.trained]
        ids = pad_sequence(inputs, batch_first=True).to(device)
        batch = {"input_ids": ids, "attention_mask": mask.to(device), "use_cache": False}
        if self.value_head:
            hidden = self.model.get_decoder()(**batch).last_hidden_state
            return self.value_head(hidden[rows, positions].float())[:, 0].float()
        kept, column_of = positions.unique(return_inverse=True)
        logits = self.model(**batch, logits_to_keep=kept).logits[rows, column_of]
        logprobs = (logits.float() / temperature).log_softmax(-1)
        return logprobs.gather(1, _targets(pack, device)[:, None])[:, 0]


def _targets(pack: Pack, device: torch.device) -> Tensor:
    return torch.tensor([row.tokens[p] for row in pack.rows for p in row.trained], device=device)
