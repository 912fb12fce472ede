"""Events that wait for MLflow, a file each, in the order of their names."""

import json
import os
import shutil
import time
import uuid
from pathlib import Path
from typing import Any

FORMAT = 1
PIPELINE = "pipeline"  # The name of the run that stands for all stages starts with this.


def home() -> Path:
    """Returns the real workspace, DVC_ROOT, as `dvc exp run --temp` deletes its working copy."""
    return Path(os.environ.get("DVC_ROOT", ".")).resolve()


def folder() -> Path:
    return home() / ".coa" / "outbox"


def waiting() -> list[Path]:
    return sorted(folder().glob("*.json"))


def post(run: str, kind: str, file: Path | None = None, **fields: Any) -> None:
    """Queues an event. `run` is our own id, since the server may not have given one yet."""
    now = time.time_ns()
    event = folder() / f"{now:020}-{uuid.uuid4().hex[:8]}"
    folder().mkdir(parents=True, exist_ok=True)
    if file:  # the next run may replace it before it is delivered
        event.mkdir()
        try:
            (event / file.name).hardlink_to(file)
        except OSError:
            shutil.copy(file, event)
    record = {"format": FORMAT, "run": run, "kind": kind, "at": now // 10**6, "fields": fields}
    event.with_suffix(".partial").write_text(json.dumps(record))
    event.with_suffix(".partial").replace(event.with_suffix(".json"))
