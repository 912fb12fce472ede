"""The learner makes one update from a batch and a loss. It knows no RL algorithm."""

import logging
import math
from collections import ChainMap, Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

import torch
from accelerate import Accelerator
from torch import Tensor
from torch.nn.utils import clip_grad_norm_

from coa_core.models.architectures import why_no_tree
from coa_core.models.folders import base_of
from coa_core.models.loading import (
    device_of,
    dtype_of,
    load_tokenizer,
    precision_of,
    return_freed_memory,
)
from coa_core.models.settings import Hardware
from coa_core.system.errors import UserError
from coa_core.system.processes import all_gather, barrier, rank, world
from coa_core.training.learner import sharding, weights
from coa_core.training.learner.cpu_layers import speed_up
from coa_core.training.learner.packing import Pack, TokenRow, pack_plainly, pack_trees
from coa_core.training.learner.scoring import Scorer
from coa_core.training.learner.settings import LearnerSettings

log = logging.getLogger(__name__)
T = TypeVar("T")
Loss = Callable[[Tensor, Mapping[str, Tensor]], tuple[Tensor, dict[str, Tensor]]]


class Learner:
    """Under torchrun every process is given the whole batch, and computes a share of its packs."""

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        settings: LearnerSettings,
        hardware: Hardware,
        critic: bool = False,
    ) -> None:
        self.model, self.tokenizer = model, tokenizer
        self._settings, self._hardware = settings, hardware
        self._device = device_of(hardware)
        self._reload: Callable[[], Self]
        self._accelerator = Accelerator(
            cpu=device_of(hardware).type == "cpu",
            mixed_precision="bf16" if dtype_of(hardware) == torch.bfloat16 else "no",
        )
        self._sharded = _shards(settings)
        self.shard = rank() if self._sharded else 0  # which part of the weights is here
        self.shards = world() if self._sharded else 1
        self._pack = pack_plainly if why_no_tree(model.config) else pack_trees
        head = weights.value_head(model) if critic else None
        self._scorer: Any = Scorer(model, head).train()
        if settings.gradient_checkpointing:
            model.gradient_checkpointing_enable({"use_reentrant": False})
        if self._sharded:
            sharding.shard(self._scorer, world(), self._device, dtype_of(hardware))
        else:
            self._scorer = self._accelerator.prepare(self._scorer)
        self._trainable = [p for p in self._scorer.parameters() if p.requires_grad]
        self._optimizer = torch.optim.AdamW(
            self._trainable, settings.learning_rate, weight_decay=settings.weight_decay, fused=True
        )

    @classmethod
    def load(
        cls,
        source: str,
        settings: LearnerSettings,
        hardware: Hardware,
        seed: int,
        critic: bool = False,
        beside: Sequence["Learner"] = (),
    ) -> Self:
        """A critic scores each trained token with a value, in place of its log-probability.
        An adapter shares its frozen weights with any learner `beside` it that has the same."""
        model = weights.load_trainable(
            source, settings.lora_rank, hardware, seed, _shards(settings)
        )
        if not _shards(settings):
            speed_up(model, precision_of(hardware))
            weights.share_frozen(model, [other.model for other in beside])
        if reason := why_no_tree(model.config):
            log.warning("%s is trained in padded batches, not prefix trees: %s.", source, reason)
        learner = cls(model, load_tokenizer(base_of(source)), settings, hardware, critic)
        learner._reload = partial(cls.load, source, settings, hardware, seed)
        return_freed_memory()
        return learner

    def fork(self) -> Self:
        """Returns a learner that starts from these weights, as another agent or a KL reference."""
        if self._sharded:  # a sharded model cannot be copied
            twin = self._reload()
            for copied, weight in zip(twin._trainable, self._trainable, strict=True):
                sharding.local(copied).copy_(sharding.local(weight))
            return twin
        return type(self)(weights.fork(self.model), self.tokenizer, self._settings, self._hardware)

    def on_its_device(self, work: Callable[[], T]) -> T:
        """Runs `work` on this learner's GPU. A new thread would default to the first GPU."""
        with torch.cuda.device(self._device.index if self._device.type == "cuda" else -1):
            return work()

    def save(self, folder: Path, for_sampler: bool = False) -> None:
        """Saves the model. Full weights `for_sampler` are in the dtype that it computes in."""
        rounds = for_sampler and not self._settings.lora_rank
        dtype, state = dtype_of(self._hardware) if rounds else torch.float32, None
        if self._sharded or (dtype != torch.float32 and rank() == 0):
            state = sharding.gathered(self.model, dtype, keep=rank() == 0)
        if rank() == 0:
            weights.save(self.model, self.tokenizer, folder, state)
        barrier()

    def state(self) -> list[dict[str, Tensor]]:
        """Returns this shard of each trainable weight, and of the optimiser's state for it."""
        entries = ({"weight": p, **self._optimizer.state.get(p, {})} for p in self._trainable)
        return [{name: sharding.local(t) for name, t in entry.items()} for entry in entries]

    def restore(self, shards: Sequence[Sequence[Mapping[str, Tensor]]]) -> None:
        """Loads every saved shard's `state`. The number of shards may since have changed."""
        for weight, *saved in zip(self._trainable, *shards, strict=True):
            entry = {
                name: sharding.resharded([each[name] for each in saved], self.shard, self.shards)
                for name in saved[0]
            }
            sharding.local(weight).copy_(entry["weight"])
            for name in entry.keys() - {"weight"}:
                like = entry[name] if name == "step" else weight
                value = torch.zeros_like(like, device=weight.device)
                sharding.local(value).copy_(entry[name])
                self._optimizer.state[weight][name] = value

    @torch.no_grad()
    def logprobs(self, rows: Sequence[TokenRow], temperature: float) -> list[list[float]]:
        found: dict[int, list[float]] = {}
        for pack in self._share(self._pack(rows, self._settings.micro_batch_tokens)):
            parts = self._score(pack, temperature).split([len(row.trained) for row in pack.rows])
            found |= zip(pack.indices, (part.tolist() for part in parts), strict=False)
        if self._sharded:
            self._scorer.reshard()
        found = dict(ChainMap(*all_gather(found)))
        return [found[index] for index in range(len(rows))]

    def update(
        self, rows: Sequence[TokenRow], loss: Loss, temperature: float = 1.0, rate: float = 1.0
    ) -> dict[str, float]:
        """Descend on Σ weight × loss over the trained tokens, at `rate` × the learning rate."""
        metrics = self.backward(rows, loss, temperature)
        norm = float(sharding.whole(clip_grad_norm_(self._trainable, self._settings.max_grad_norm)))
        if not math.isfinite(norm):
            raise UserError("Training diverged: the gradient is not finite. Lower learning_rate.")
        for group in self._optimizer.param_groups:
            group["lr"] = rate * self._settings.learning_rate
        self._optimizer.step()
        self._optimizer.zero_grad()
        return metrics | {"grad_norm": norm}

    def backward(
        self, rows: Sequence[TokenRow], loss: Loss, temperature: float
    ) -> dict[str, float]:
        """Accumulates gradients. Rows come weighted, so micro-batches and processes just add."""
        packs = self._pack(rows, self._settings.micro_batch_tokens)
        share, sums = self._share(packs), Counter[str]()
        for pack in share:
            exchange = self._sharded or pack is share[-1]
            with nullcontext() if exchange else self._accelerator.no_sync(self._scorer):
                total, logged = self._loss(pack, loss, temperature)
                self._accelerator.backward(total * world())  # the exchange takes the mean
            if pack.indices:
                sums.update({k: v.sum().item() for k, v in {"loss": total, **logged}.items()})
        parts = all_gather(sums)
        totals = {name: sum(part[name] for part in parts) for name in parts[0]}
        trained = sum(len(row.trained) for row in rows)
        return {name: value / trained for name, value in totals.items()} | {
            "loss": totals["loss"],
            "tokens": sum(len(row.inputs) for row in rows),
            "computed_tokens": sum(len(pack.tokens) for pack in packs),
        }

    def _share(self, packs: list[Pack]) -> list[Pack]:
        """Returns this process's packs, with a zero-weight filler so all make as many passes."""
        share = packs[rank() :: world()]
        if len(share) * world() < len(packs):
            row = packs[0].rows[0]
            columns = {name: values[:1] for name, values in row.columns.items()}
            (filler,) = self._pack([TokenRow(row.tokens[:2], [1], 0.0, columns)], 1)
            share.append(replace(filler, indices=[]))
        return share

    def _score(self, pack: Pack, temperature: float) -> Tensor:
        with self._accelerator.autocast():
            return self._scorer(pack, temperature)

    def _loss(self, pack: Pack, loss: Loss, temperature: float) -> tuple[Tensor, dict[str, Tensor]]:
        logprobs = self._score(pack, temperature)
        columns = {
            name: logprobs.new_tensor([value for row in pack.rows for value in row.columns[name]])
            for name in pack.rows[0].columns
        }
        terms, logged = loss(logprobs, columns)
        weight = logprobs.new_tensor([row.weight for row in pack.rows for _ in row.trained])
        return (terms * weight).sum(), logged


def _shards(settings: LearnerSettings) -> bool:
    return settings.strategy == "fsdp2" and world() > 1
