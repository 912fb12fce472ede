"""Scores each trained token of a pack, row after row, by its log-probability or, with a value head,
by the value of the state before it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint

from coa_core.models.architectures import Multipliers, logits_of, why_no_tree
from coa_core.models.kernels.attention import Scores, use_tree_attention
from coa_core.models.kernels.tiles import Tiled, pair
from coa_core.training.learner.attention import MOST_KEYS, WIDEST, RoundedAttention, flex_attend
from coa_core.training.learner.packing import Pack

CHUNK_LOGITS = 1 << 25  # 128 MB of float32 at a time, whatever the vocabulary and length


class Scorer(nn.Module):
    def __init__(self, model: Any, value_head: nn.Linear | None = None) -> None:
        super().__init__()
        self.model, self.value_head = model, value_head
        self._states = _padded_states if why_no_tree(model.config) else _tree_states
        if self._states is _tree_states:
            use_tree_attention(model)

    def forward(self, pack: Pack, temperature: float) -> Tensor:
        device = self.model.device
        hidden, paths = self._states(self.model.get_decoder(), pack, device)
        pairs = zip(pack.rows, paths, strict=True)
        nodes = np.concatenate([path[np.array(row.trained) - 1] for row, path in pairs])
        before = torch.from_numpy(nodes).to(device)
        if self.value_head:
            return self.value_head(hidden[before].float())[:, 0].float()
        targets = [row.tokens[at] for row in pack.rows for at in row.trained]
        return target_logprobs(self.model, hidden, before, before.new_tensor(targets), temperature)


def target_logprobs(
    model: Any, hidden: Tensor, nodes: Tensor, targets: Tensor, temperature: float
) -> Tensor:
    """Returns log p(targets[i] | nodes[i]). Logits are computed once per node, in chunks."""
    distinct, row_of = nodes.unique(return_inverse=True)
    if fused := getattr(model.get_output_embeddings(), "target_logprobs", None):
        states = hidden[distinct] * Multipliers.of(model.config).logits
        return fused(states, row_of, targets, temperature)
    size = max(1, CHUNK_LOGITS // model.config.get_text_config().vocab_size)

    def pick(states: Tensor, rows: Tensor, tokens: Tensor) -> Tensor:
        return _PickedLogSoftmax.apply(logits_of(model, states).float(), rows, tokens, temperature)

    if len(distinct) <= size:
        return pick(hidden[distinct], row_of, targets)
    result = hidden.new_zeros(len(targets), dtype=torch.float32)
    for chunk, states in enumerate(hidden[distinct].split(size)):
        mine = row_of // size == chunk
        inputs = (states, row_of[mine] % size, targets[mine])
        result[mine] = checkpoint(pick, *inputs, use_reentrant=False)
    return result


def _tree_states(decoder: Any, pack: Pack, device: torch.device) -> tuple[Tensor, list[np.ndarray]]:
    """Returns the hidden states [T, width], and each row's indices into them."""
    tiled, sparse = Tiled(pack.branches), flex_attend(pack, device)
    rounded = getattr(decoder, "rounds_attention", False) and max(pack.positions) < MOST_KEYS

    def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, scores: Scores) -> Tensor:
        if query.is_cuda and query.shape[-1] <= WIDEST:
            return sparse(layer, query, key, value, scores)
        if rounded:
            query, pairs = query[0].transpose(0, 1), pair(key, value)
            tiling = tiled.tiling(query, pairs, None)
            return RoundedAttention.apply(query, pairs, tiling, scores.scale)[None]
        return tiled(query, pair(key, value), scores)

    hidden = decoder(
        input_ids=torch.tensor([pack.tokens], device=device),
        position_ids=torch.tensor([pack.positions], device=device),
        use_cache=False,
        attend=attend,
    ).last_hidden_state[0]
    return hidden, [branch.path for branch in pack.branches]


def _padded_states(
    decoder: Any, pack: Pack, device: torch.device
) -> tuple[Tensor, list[np.ndarray]]:
    """Returns the same for a padded batch. Right padding affects no state that is read."""
    inputs = [torch.from_numpy(row.inputs) for row in pack.rows]
    mask = pad_sequence([torch.ones_like(tokens) for tokens in inputs], batch_first=True)
    tokens = pad_sequence(inputs, batch_first=True)
    hidden = decoder(
        input_ids=tokens.to(device), attention_mask=mask.to(device), use_cache=False
    ).last_hidden_state
    return hidden.flatten(0, 1), list(np.arange(tokens.numel()).reshape(tokens.shape))


class _PickedLogSoftmax(torch.autograd.Function):
    """log_softmax(logits / T)[rows, tokens] in one buffer, where autograd takes four.

    It uses up `logits`: they become the probabilities, and then the gradient.
    """

    @staticmethod
    def forward(
        ctx: Any, logits: Tensor, rows: Tensor, tokens: Tensor, temperature: float
    ) -> Tensor:
        shifted = logits.data.sub_(logits.amax(-1, keepdim=True)).div_(temperature)
        picked = shifted[rows, tokens]
        totals = shifted.exp_().sum(-1)
        ctx.save_for_backward(shifted, totals, rows, tokens)
        ctx.temperature = temperature
        return picked - totals.log()[rows]

    @staticmethod
    def backward(ctx: Any, d_picked: Tensor) -> tuple[Tensor, None, None, None]:
        masses, totals, rows, tokens = ctx.saved_tensors
        d_picked = d_picked / ctx.temperature
        d_rows = torch.zeros_like(totals).index_add_(0, rows, d_picked)
        d_logits = masses.mul_((-d_rows / totals)[:, None])
        return d_logits.index_put_((rows, tokens), d_picked, accumulate=True), None, None, None
