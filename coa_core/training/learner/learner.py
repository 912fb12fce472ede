"""One update from a batch and a loss. It knows no algorithm."""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import torch
from accelerate import Accelerator
from accelerate.utils import gather_object
from torch import Tensor

from coa_core.errors import UserError
from coa_core.models.attention import why_no_tree
from coa_core.models.loading import base_of, device_of, dtype_of, load_tokenizer
from coa_core.models.settings import Hardware
from coa_core.training.learner import weights
from coa_core.training.learner.packing import Pack, Row, pack_plainly, pack_trees
from coa_core.training.learner.scoring import PlainScorer, TreeScorer
from coa_core.training.learner.settings import LearnerSettings

log = logging.getLogger(__name__)
Loss = Callable[[Tensor, Mapping[str, Tensor]], tuple[Tensor, dict[str, Tensor]]]


class Learner:
    def __init__(
        self, model: Any, tokenizer: Any, settings: LearnerSettings, hardware: Hardware
    ) -> None:
        self.model, self.tokenizer = model, tokenizer
        self._settings, self._hardware = settings, hardware
        self._accelerator = Accelerator(
            cpu=device_of(hardware).type == "cpu",
            mixed_precision="bf16" if dtype_of(hardware) == torch.bfloat16 else "no",
        )
        plain = why_no_tree(model.config)
        self._pack = pack_plainly if plain else pack_trees
        scorer = (PlainScorer if plain else TreeScorer)(model).train()
        if settings.gradient_checkpointing:
            model.gradient_checkpointing_enable({"use_reentrant": False})
        self._trainable = [p for p in model.parameters() if p.requires_grad]
        optimizer = torch.optim.AdamW(
            self._trainable, settings.learning_rate, weight_decay=settings.weight_decay, fused=True
        )
        self._scorer, self._optimizer = self._accelerator.prepare(scorer, optimizer)

    @classmethod
    def load(cls, source: str, settings: LearnerSettings, hardware: Hardware, seed: int) -> Self:
        model = weights.load_trainable(source, settings.lora_rank, hardware, seed)
        if reason := why_no_tree(model.config):
            log.warning("%s is trained in padded batches, not prefix trees: %s.", source, reason)
        return cls(model, load_tokenizer(base_of(source)), settings, hardware)

    def fork(self) -> Self:
        """Another agent, or a KL reference, that starts from these very weights."""
        return type(self)(weights.fork(self.model), self.tokenizer, self._settings, self._hardware)

    def save(self, folder: Path) -> None:
        if self._accelerator.is_main_process:
            weights.save(self.model, self.tokenizer, folder)
        self._accelerator.wait_for_everyone()

    @torch.no_grad()
    def logprobs(self, rows: Sequence[Row], temperature: float) -> list[list[float]]:
        found: dict[int, list[float]] = {}
        for pack in self._pack(rows, self._settings.micro_batch_tokens):
            parts = self._scorer(pack, temperature).split([len(row.trained) for row in pack.rows])
            found |= zip(pack.indices, (part.tolist() for part in parts), strict=True)
        return [found[index] for index in range(len(rows))]

    def update(
        self, rows: Sequence[Row], loss: Loss, temperature: float = 1.0, rate: float = 1.0
    ) -> dict[str, float]:
        """Descend on Σ weight × loss over the trained tokens, at `rate` × the learning rate."""
        metrics = self.backward(rows, loss, temperature)
        norm = self._accelerator.clip_grad_norm_(self._trainable, self._settings.max_grad_norm)
        if not math.isfinite(norm):
            raise UserError("Training diverged: the gradient is not finite. Lower learning_rate.")
        for group in self._optimizer.param_groups:
            group["lr"] = rate * self._settings.learning_rate
        self._optimizer.step()
        self._optimizer.zero_grad()
        return metrics | {"grad_norm": float(norm)}

    def backward(self, rows: Sequence[Row], loss: Loss, temperature: float) -> dict[str, float]:
        """Weights are final, so micro-batches and processes only ever add up.

        Every process is given the whole batch, and computes its share of the packs.
        """
        accelerator = self._accelerator
        packs = self._pack(rows, self._settings.micro_batch_tokens)
        share = packs[accelerator.process_index :: accelerator.num_processes]
        sums: defaultdict[str, float] = defaultdict(float)
        # A process without a share must still take part in the exchange of gradients.
        work = share or self._pack([replace(rows[0], weight=0.0)], 1)
        for pack in work:
            with nullcontext() if pack is work[-1] else accelerator.no_sync(self._scorer):
                total, logged = self._loss(pack, loss, temperature)
                accelerator.backward(total * accelerator.num_processes)  # DDP takes the mean
            for name, values in {"loss": total, **logged}.items():
                sums[name] += values.sum().item() if share else 0.0
        everyone = gather_object([sums])
        totals = {name: sum(part[name] for part in everyone) for name in sums}
        trained = sum(len(row.trained) for row in rows)
        return {name: value / trained for name, value in totals.items()} | {
            "loss": totals["loss"],
            "tokens": sum(len(row.inputs) for row in rows),
            "computed_tokens": sum(len(pack.tokens) for pack in packs),
        }

    def _loss(self, pack: Pack, loss: Loss, temperature: float) -> tuple[Tensor, dict[str, Tensor]]:
        logprobs = self._scorer(pack, temperature)
        columns = {
            name: logprobs.new_tensor([value for row in pack.rows for value in row.columns[name]])
            for name in pack.rows[0].columns
        }
        terms, logged = loss(logprobs, columns)
        weight = logprobs.new_tensor([row.weight for row in pack.rows for _ in row.trained])
        return (terms * weight).sum(), logged
