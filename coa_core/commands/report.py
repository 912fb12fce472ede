"""`coa report`: the page and the closing table, on the stages that have finished."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from coa_core.commands.episodes import is_finished
from coa_core.commands.staleness import stale_stages
from coa_core.params import read_params
from coa_core.runtime.provenance import origin_of
from coa_core.stages import STAGES
from coa_core.stages.report import finished_results, publish
from coa_core.system.errors import UserError


def report() -> None:
    params: Mapping[str, Any] = read_params()
    finished = [stage for stage in STAGES[:-1] if is_finished(stage)]
    if not finished:
        raise UserError("No stage has finished here yet. Start them with `dvc repro`.")
    results = finished_results({stage: origin_of(stage, params[stage]) for stage in finished})
    stale = stale_stages(params)
    publish(replace(results, stale=[stage for stage in finished if stage in stale]))
