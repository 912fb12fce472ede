"""What training resumes from: every learner's weights and optimiser, and the curve so far.

The curve fixes the schedule and the position in the data, and every seed derives from those.
"""

import json
import logging
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from coa_core.system.processes import rank
from coa_core.system.sealed import is_whole, sealing
from coa_core.training.learner.learner import Learner
from coa_core.training.ranks import all_gather

log = logging.getLogger(__name__)
Curve = list[dict[str, float]]
_CURVE = "curve.json"  # written last, so a snapshot without it was never finished


def oldest_step(folder: Path) -> int:
    """The earliest that a run could resume after, short of starting anew."""
    return min((int(step.name.removeprefix("step-")) for step in folder.glob("step-*")), default=0)


@dataclass(frozen=True)
class Snapshots:
    folder: Path
    learners: Sequence[Learner]

    def save(self, curve: Curve) -> None:
        """The one before stays, in case this one is damaged later."""
        target = self.folder / f"step-{len(curve):08}"
        for learner, path in zip(self.learners, self._files(target), strict=True):
            if learner.shard == rank():
                with sealing(path) as file:
                    torch.save(learner.state(), file)
        all_gather(None)
        if rank() == 0:
            with sealing(target / _CURVE) as file:
                file.write(json.dumps(curve).encode())
            kept = [step for step in self._finished() if step <= target][:2]
            for step in set(self.folder.glob("step-*")) - set(kept):
                shutil.rmtree(step)
        all_gather(None)

    def restore(self) -> Curve:
        """From the newest snapshot that is whole. With none, the learners stay as they are."""
        for step in self._finished():
            files = self._files(step)
            if all(all_gather(all(map(is_whole, [step / _CURVE, *files])))):
                for learner, path in zip(self.learners, files, strict=True):
                    learner.restore(torch.load(path, "cpu", weights_only=True))
                return json.loads((step / _CURVE).read_text())
            if rank() == 0:
                log.warning("The checkpoint %s is damaged, so its steps are done again.", step)
        return []

    def _finished(self) -> list[Path]:
        return sorted((path.parent for path in self.folder.glob(f"step-*/{_CURVE}")), reverse=True)

    def _files(self, step: Path) -> list[Path]:
        return [step / f"learner{n}-shard{each.shard}.pt" for n, each in enumerate(self.learners)]
