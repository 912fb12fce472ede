"""The splits of a workspace from before version 0.3, which dealt tasks by their place in a file.

`coa upgrade` writes them down, so that no task that a checkpoint was trained on becomes a test.
"""

from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from coa_core.data.splits import Assignment, fingerprint
from coa_core.data.tables import StoredTasks
from coa_core.runtime import paths
from coa_core.system.errors import UserError

PINNED = Path("inputs", "pinned_splits.jsonl")
_TABLES = {"test": "test", "dev": "dev", "sft": "sft", "rl": "rl", "comas": "comas_gold"}
_LINE = TypeAdapter(Assignment)


def pin_splits() -> int:
    """Writes down the present splits if an earlier version dealt them, and counts their tasks."""
    if PINNED.exists() or paths.table("prepare", "source_ids").exists():
        return 0
    places = [
        Assignment(split, task.id, fingerprint(task))
        for split, table in _TABLES.items()
        if paths.split(table).exists()
        for task in StoredTasks(paths.split(table))
        if "/" in task.id  # the built-in world's tasks have no source, and follow from the seed
    ]
    if places:
        PINNED.parent.mkdir(exist_ok=True)
        PINNED.write_bytes(b"".join(_LINE.dump_json(place) + b"\n" for place in places))
    return len(places)


def read_pinned() -> list[Assignment]:
    lines = PINNED.read_bytes().splitlines() if PINNED.exists() else []
    try:
        places = [_LINE.validate_json(line) for line in lines if line.strip()]
        if all(place.split in _TABLES for place in places):
            return places
    except ValidationError:
        pass
    raise UserError(f"{PINNED} is damaged. Restore it, or delete it to have the tasks dealt anew.")
