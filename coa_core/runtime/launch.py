"""A training stage as several processes under torchrun.

They meet through files in the workspace, which all nodes share, so no rendezvous port is open.
"""

import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from coa_core.runtime import paths
from coa_core.system.errors import Outage, UserError
from coa_core.system.processes import Child, rank, under_torchrun
from coa_core.training.learner.settings import LearnerSettings

_MEETING = "COA_MEETING"


def launch(stage: str, settings: LearnerSettings, node_launcher: Sequence[str]) -> None:
    paths.STATE.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="meeting-", dir=paths.STATE.resolve()) as meeting:
        command = [
            *(node_launcher if settings.nodes > 1 else ()),
            *(sys.executable, "-m", "torch.distributed.run"),
            *(f"--nnodes={settings.nodes}", f"--nproc-per-node={settings.processes}"),
            *("--rdzv-backend=c10d", "--rdzv-conf=store_type=file"),
            *(f"--rdzv-endpoint={meeting}/agents", "-m", "coa_core", "stage", stage),
        ]
        threads = max(1, (os.cpu_count() or 1) // settings.processes)
        defaults = {"OMP_NUM_THREADS": str(threads), "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"}
        if settings.nodes == 1:
            defaults |= {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
        with Child(command, defaults | dict(os.environ) | {_MEETING: meeting}) as torchrun:
            status = torchrun.wait()
        for kind in (UserError, Outage):
            for note in Path(meeting).glob(f"*.{kind.__name__}"):
                raise kind(note.read_text())
    if status:  # a lost node and a bug look alike from here, and resuming costs little
        raise Outage(f"A process of the stage {stage} failed or was killed. See above.")


@contextmanager
def joined(params: Any) -> Iterator[None]:
    """A process leaves a failure that is no bug as a note, for `launch` to report once."""
    if not under_torchrun():
        yield
        return
    from coa_core.training import ranks

    meeting = Path(os.environ[_MEETING])
    try:
        ranks.join(params.hardware, meeting / "ranks")
        yield
    except (UserError, Outage) as error:
        kind = UserError if isinstance(error, UserError) else Outage
        (meeting / f"{rank()}.{kind.__name__}").write_text(str(error))
        sys.exit(1)
    ranks.leave()
