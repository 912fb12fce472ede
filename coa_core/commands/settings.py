"""The graph's first node: each stage's result settings, as a file that the stage depends on.

DVC compares params by whole sections, in which a time-out lies beside a learning rate. It
compares these files by content, so an edit reruns only the stages whose result it can change.
"""

import json

from coa_core.commands import check
from coa_core.params import read_params
from coa_core.runtime import paths
from coa_core.runtime.identity import stage_inputs
from coa_core.stages import STAGES
from coa_core.system.settings import Settings


def write_settings() -> None:
    check.refuse_other_version()
    check.refuse_leftover_overrides()
    params = read_params()
    check.refuse_missing_keys()
    for stage in STAGES:
        write_stage_settings(stage, params[stage])


def write_stage_settings(stage: str, params: Settings) -> None:
    path, text = paths.settings(stage), json.dumps(stage_inputs(params), indent=2) + "\n"
    if not path.is_file() or path.read_text() != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)  # it may be a link into DVC's cache
        path.write_text(text)
