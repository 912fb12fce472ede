"""`coa report` and `coa sync`, which publish what has finished: as a page, and to MLflow."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from coa_core.commands.show import is_finished
from coa_core.params import read_params
from coa_core.runtime.fingerprint import stale_stages
from coa_core.runtime.run import origin_of
from coa_core.stages import STAGES
from coa_core.stages.report import finished_results, publish
from coa_core.system.errors import Outage, UserError
from coa_core.tracking import outbox
from coa_core.tracking.courier import deliver


def report() -> None:
    params: Mapping[str, Any] = read_params()
    finished = [stage for stage in STAGES[:-1] if is_finished(stage)]
    if not finished:
        raise UserError("No stage has finished here yet. Start them with `dvc repro`.")
    results = finished_results({stage: origin_of(stage, params[stage]) for stage in finished})
    stale = stale_stages(params)
    publish(replace(results, stale=[stage for stage in finished if stage in stale]))


def sync() -> None:
    count = len(outbox.waiting())
    if count and (cause := deliver()):
        raise Outage(
            f"{len(outbox.waiting())} events still wait for MLflow ({cause}). "
            "Check MLFLOW_TRACKING_URI and the server, and run this again."
        )
    print(f"{count} events were delivered to MLflow.")
