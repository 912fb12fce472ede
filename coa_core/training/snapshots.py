"""What training resumes from: every learner's weights and optimiser, and the loop's state.

The number of steps fixes the schedule, and every seed derives from the position in the data.
"""

import json
import logging
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import torch

from coa_core.system.processes import rank, world
from coa_core.system.sealed import is_whole, sealing
from coa_core.training.learner.learner import Learner
from coa_core.training.ranks import all_gather

log = logging.getLogger(__name__)
Curve = list[dict[str, float]]
_CURVE = "curve.json"  # only to be shown again: no loop reads a metric from it
_STATE = "state.json"  # written last, so a snapshot without it was never finished


class Stateful(Protocol):
    """A part of a loop that carries something, which JSON can hold, from one step to the next."""

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: Mapping[str, Any]) -> None: ...


def oldest_step(folder: Path) -> int:
    """The earliest that a run could resume after, short of starting anew."""
    return min((int(step.name.removeprefix("step-")) for step in folder.glob("step-*")), default=0)


@dataclass(frozen=True)
class Snapshots:
    folder: Path
    learners: Sequence[Learner]
    parts: Mapping[str, Stateful]

    def save(self, curve: Curve) -> None:
        """The one before stays, in case this one is damaged later."""
        target = self.folder / f"step-{len(curve):08}"
        for number, learner in enumerate(self.learners):
            if learner.shard == rank():
                with sealing(_file(target, number, learner.shard)) as file:
                    torch.save(learner.state(), file)
        all_gather(None)
        if rank() == 0:
            state = {
                "shards": [learner.shards for learner in self.learners],
                "parts": {name: part.state_dict() for name, part in self.parts.items()},
            }
            for name, content in ((_CURVE, curve), (_STATE, state)):
                with sealing(target / name) as file:
                    file.write(json.dumps(content).encode())
            kept = [step for step in self._finished() if step <= target][:2]
            for step in set(self.folder.glob("step-*")) - set(kept):
                shutil.rmtree(step)
        all_gather(None)

    def restore(self) -> Curve:
        """From the newest snapshot that is whole, however many processes saved it.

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
