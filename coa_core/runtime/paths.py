"""Where things lie in a workspace. Stages run in its root."""

from pathlib import Path

from coa_core.tracking.outbox import home

ARTIFACTS = Path("artifacts")
METRICS = Path("metrics")
OLD_GRAPH = Path("coa.version")  # Only a workspace of 0.3.0 or earlier has this file.
SETTINGS = ARTIFACTS / "settings"
MADE = ARTIFACTS / "synthesize" / "tasks.parquet"
INDEX = ARTIFACTS / "prepare" / "index"
TOOL_FILES = Path("plugins", "tool_files")  # what tools read or run, which is always watched
STATE = Path(".coa")  # nothing in here is hashed by DVC
RESUME = STATE / "resume"
FLOW_LOCK = STATE / "flow.lock"
OVERRIDDEN = STATE / "overridden.json"  # what puts params.yaml back after a flow run


def cache() -> Path:
    """Experiments that run in a copy share that of the real workspace."""
    return home() / STATE / "cache"


def episodes(key: str) -> Path:
    return cache() / "episodes" / key


def settings(stage: str) -> Path:
    return SETTINGS / f"{stage}.json"


def split(name: str) -> Path:
    return ARTIFACTS / "prepare" / f"{name}.parquet"


def table(stage: str, name: str) -> Path:
    return ARTIFACTS / stage / f"{name}.parquet"
