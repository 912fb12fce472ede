"""Saves and restores every learner's weights and optimiser, and the training loop's state.

The number of steps fixes the schedule, and every seed derives from the position in the data.
"""

import json
import logging
import shutil
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol

import psutil
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from coa_core.system.processes import all_gather, barrier, local_world, rank, world
from coa_core.system.sealed import is_whole, sealing
from coa_core.training.learner.learner import Learner

log = logging.getLogger(__name__)
Curve = list[dict[str, float]]
LARGE = 1 << 30  # bytes
_CURVE = "curve.json"  # only to be shown again: no loop reads a metric from it
_STATE = "state.json"  # written last, so a snapshot without it was never finished


class Stateful(Protocol):
    """A part of a training loop that carries JSON state from one step to the next."""

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: Mapping[str, Any]) -> None: ...


def oldest_step(folder: Path) -> int:
    """Returns the earliest step that a run could resume from, or 0 if none is saved."""
    return min((int(step.name.removeprefix("step-")) for step in folder.glob("step-*")), default=0)


class Snapshots:
    def __init__(
        self, folder: Path, learners: Sequence[Learner], parts: Mapping[str, Stateful]
    ) -> None:
        self.folder, self.learners, self.parts = folder, learners, parts
        self.seconds = 0.0  # how long this process took to write its part of the latest
        self._pending: tuple[Future[None], Path, dict[str, str]] | None = None

    def save(self, curve: Curve) -> None:
        """Saves a snapshot. A large one is copied to the CPU and written in the background."""
        self.finish()
        target = self.folder / f"step-{len(curve):08}"
        states = {
            _file(target, number, learner.shard): learner.state()
            for number, learner in enumerate(self.learners)
            if learner.shard == rank()
        }
        size = sum(t.nbytes for own in states.values() for entry in own for t in entry.values())
        spare = psutil.virtual_memory().available / 2 / local_world()
        if in_background := all_gather(size >= LARGE)[0] and all(all_gather(size < spare)):
            states = tree_map_only(Tensor, lambda tensor: tensor.to("cpu", copy=True), states)
        state = {
            "shards": [learner.shards for learner in self.learners],
            "parts": {name: part.state_dict() for name, part in self.parts.items()},
        }
        texts = {_CURVE: json.dumps(curve), _STATE: json.dumps(state)}
        writer = ThreadPoolExecutor(1, "snapshot")
        self._pending = writer.submit(self._write, states), target, texts
        writer.shutdown(wait=False)
        if not in_background:
            self.finish()

    def _write(self, states: Mapping[Path, object]) -> None:
        started = time.monotonic()
        for path, state in states.items():
            with sealing(path) as file:
                torch.save(state, file)
        self.seconds = time.monotonic() - started

    def finish(self, wait: bool = True) -> bool:
        """Finishes any pending snapshot, keeping the one before in case it is damaged. Returns
        False if it is still being written and `wait` is off."""
        if not self._pending:
            return True
        writing, target, texts = self._pending
        if not (wait or all(all_gather(writing.done()))):
            return False
        self._pending = None
        writing.result()
        barrier()
        if rank() == 0:
            for name, text in texts.items():
                with sealing(target / name) as file:
                    file.write(text.encode())
            kept = [step for step in self._finished() if step <= target][:2]
            for step in set(self.folder.glob("step-*")) - set(kept):
                shutil.rmtree(step)
        barrier()
        return True

    def restore(self) -> Curve:
        """Restores the newest intact snapshot, however many processes saved it.

        With none, the learners and the parts stay as they are.
        """
        for step in self._finished():
            state = json.loads((step / _STATE).read_text()) if is_whole(step / _STATE) else {}
            counts = enumerate(state.get("shards", ()))
            files = [[_file(step, n, shard) for shard in range(count)] for n, count in counts]
            needed = [step / _STATE, step / _CURVE, *(path for own in files for path in own)]
            if all(all_gather(all(map(is_whole, needed[rank() :: world()])))):
                for learner, own in zip(self.learners, files, strict=True):
                    learner.restore(
                        [torch.load(p, "cpu", weights_only=True, mmap=True) for p in own]
                    )
                for name, part in self.parts.items():
                    part.load_state_dict(state["parts"][name])
                return json.loads((step / _CURVE).read_text())
            if rank() == 0:
                log.warning("The checkpoint %s is damaged, so its steps are done again.", step)
        return []

    def _finished(self) -> list[Path]:
        return sorted((path.parent for path in self.folder.glob(f"step-*/{_STATE}")), reverse=True)


def _file(step: Path, learner: int, shard: int) -> Path:
    return step / f"learner{learner}-shard{shard}.pt"
