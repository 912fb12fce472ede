"""DVC cannot take a list of deps from params, so each data file has a node that hashes it."""

from pathlib import Path
from typing import Any

from coa_core.params import read_params
from coa_core.system.sealed import digest_of


def fingerprint(name: str) -> None:
    params: Any = read_params()["prepare"]
    Path("inputs", f"{name}.sha256").write_text(digest_of(params.data.files[name].path) + "\n")
