"""What the agents scored on dev before and after the stage, for the stages that follow it."""

import json
from dataclasses import asdict, dataclass
from typing import Self

from coa_core.runtime import paths
from coa_core.runtime.checkpoints import Checkpoint

_FILE = paths.ARTIFACTS / "comas" / "dev.json"


@dataclass(frozen=True)
class DevScores:
    before: list[float]
    after: list[float]
    best_start: Checkpoint

    def write(self) -> None:
        _FILE.write_text(json.dumps({"format": 1} | asdict(self), indent=2) + "\n")

    @classmethod
    def read(cls) -> Self | None:
        """None if the stage was off, made no checks on dev, or was run by version 0.2.0."""
        if not _FILE.is_file():
            return None
        found = json.loads(_FILE.read_text())
        return cls(found["before"], found["after"], Checkpoint(**found["best_start"]))
