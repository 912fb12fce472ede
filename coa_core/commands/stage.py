"""Runs one node of the graph in this process. DVC calls this; people call `dvc repro`."""

import asyncio
import ctypes
import hashlib
import signal
import sys
from pathlib import Path
from typing import Any

from coa_core import __version__
from coa_core.commands.check import read_params, stage_module
from coa_core.commands.init import VERSION_FILE
from coa_core.errors import UserError
from coa_core.stages.shared.paths import ARTIFACTS
from coa_core.stages.shared.tracking import tracked


def run_stage(stage: str) -> None:
    _end_with_parent()
    if VERSION_FILE.is_file() and (wanted := VERSION_FILE.read_text().strip()) != __version__:
        raise UserError(
            f"This workspace was made with version {wanted}, and {__version__} is installed. "
            f"Install {wanted}, or write {__version__} into {VERSION_FILE} to run all stages again."
        )
    params = read_params()[stage]
    (ARTIFACTS / stage).mkdir(parents=True, exist_ok=True)
    with tracked(stage, params.model_dump(mode="json")) as tracker:
        tracker.finish(asyncio.run(stage_module(stage).run(params, tracker)))


def fingerprint(name: str) -> None:
    """DVC cannot take a list of deps from params, so each data file has a node that hashes it."""
    params: Any = read_params()["prepare"]
    root: Path = params.data.files[name].path
    digest = hashlib.sha256()
    for path in [root] if root.is_file() else sorted(filter(Path.is_file, root.rglob("*"))):
        with path.open("rb") as file:
            digest.update(
                bytes(path.relative_to(root)) + hashlib.file_digest(file, "sha256").digest()
            )
    Path("inputs", f"{name}.sha256").write_text(digest.hexdigest() + "\n")


def _end_with_parent() -> None:
    """A stage that outlived its `dvc` would be joined by a second copy at the next run."""
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    if sys.platform == "linux":
        set_parent_death_signal = 1
        ctypes.CDLL(None).prctl(set_parent_death_signal, signal.SIGTERM)
