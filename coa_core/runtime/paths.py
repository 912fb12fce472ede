"""Where things lie in a workspace. Stages run in its root."""

from pathlib import Path

ARTIFACTS = Path("artifacts")
METRICS = Path("metrics")
VERSION_FILE = Path("coa.version")  # stands for the code in a workspace that has none
SETTINGS = ARTIFACTS / "settings"
INDEX = ARTIFACTS / "prepare" / "index"
TOOL_FILES = Path("plugins", "tool_files")  # what tools read or run, which DVC watches
STATE = Path(".coa")  # nothing in here is hashed by DVC
CACHE = STATE / "cache"
RESUME = STATE / "resume"
FLOW_LOCK = STATE / "flow.lock"
OVERRIDDEN = STATE / "overridden.json"  # what puts params.yaml back after a flow run


def settings(stage: str) -> Path:
    return SETTINGS / f"{stage}.json"


def split(name: str) -> Path:
    return ARTIFACTS / "prepare" / f"{name}.parquet"


def table(stage: str, name: str) -> Path:
    return ARTIFACTS / stage / f"{name}.parquet"
