"""Runs one node of the graph in this process. DVC calls this; people call `dvc repro`."""

import asyncio
import errno
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from coa_core.commands.achieved import achieved
from coa_core.commands.check import refuse_leftover_overrides, refuse_other_version
from coa_core.commands.settings import write_stage_settings
from coa_core.commands.terminal import printable
from coa_core.params import read_params, stage_module
from coa_core.runtime import paths
from coa_core.runtime.launch import joined, launch
from coa_core.runtime.provenance import origin_of, origin_tags, record_origin
from coa_core.runtime.resume_folders import drop_recorded, mark_finished, resume_folder
from coa_core.runtime.run import Run, flatten, result_id
from coa_core.stages import STAGES
from coa_core.system.errors import UserError
from coa_core.system.processes import end_with_parent, rank, under_torchrun
from coa_core.tracking.courier import courier


def run_stage(stage: str) -> None:
    end_with_parent()  # a stage that outlived its `dvc` would be joined by a second copy
    refuse_other_version()
    refuse_leftover_overrides()
    everything: dict[str, Any] = read_params()
    params, settings = everything[stage], everything["run"]
    if not under_torchrun():
        drop_recorded()
        write_stage_settings(stage, params)  # `dvc repro --single-item` skips the node that does
    with _explaining_a_full_disk():
        saved = resume_folder(stage, params)
    own: Any = getattr(params, stage, None)
    learner = own.learner if hasattr(own, "learner") and own.enabled else None
    if learner and learner.processes * learner.nodes > 1 and not under_torchrun():
        return launch(stage, learner, settings.node_launcher)

    run = Run(stage, settings, saved)
    with joined(params), _explaining_a_full_disk():
        (paths.ARTIFACTS / stage).mkdir(parents=True, exist_ok=True)
        if _uses_vllm(stage, params):
            from coa_core.commands.devices.plan import placed

            params = placed(stage, everything)
        if rank():
            asyncio.run(stage_module(stage).run(params, run))
            return None
        with courier(run.id), _tracked(run, everything):
            run.finish(metrics := asyncio.run(stage_module(stage).run(params, run)))
    mark_finished(saved)
    if line := achieved(stage, metrics):
        print(printable(line))
    return None


def _uses_vllm(stage: str, params: Any) -> bool:
    own = getattr(params, stage.removesuffix("_audit"), None)
    return getattr(own, "backend", None) == "vllm"


@contextmanager
def _tracked(run: Run, params: Mapping[str, Any]) -> Iterator[None]:
    """No process spans a `dvc repro`, so the last stage's run stands for the whole pipeline."""
    whole = run.stage == "report"
    shown: dict[str, Any] = {}
    for stage in STAGES if whole else [run.stage]:
        shown |= flatten(params[stage].model_dump(mode="json"))
    texts = {key: str(value)[:6000] for key, value in shown.items()}
    run.post("start", name="pipeline" if whole else run.stage, params=texts)
    tags, started = origin_tags(run.stage), time.monotonic()
    run.post("tags", tags=tags)
    if whole:
        run.origins = {stage: origin_of(stage, params[stage]) for stage in STAGES[:-1]}
    try:
        yield
    except BaseException as error:
        with suppress(OSError):
            run.post("end", status="FAILED" if isinstance(error, Exception) else "KILLED")
        raise
    if whole:
        ran = [stage for stage in STAGES[:-1] if (paths.METRICS / f"{stage}.json").exists()]
        run.post("link", results={stage: result_id(stage, params[stage]) for stage in ran})
    result = result_id(run.stage, params[run.stage])
    record_origin(result, tags, time.monotonic() - started)
    run.post("tags", tags={"coa.result": result})
    run.post("end", status="FINISHED")


@contextmanager
def _explaining_a_full_disk() -> Iterator[None]:
    """torch, polars and safetensors each wrap the error in one of their own."""
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        texts = [os.strerror(number) for number in (errno.ENOSPC, errno.EDQUOT)]
        while cause and not any(text in str(cause) for text in texts):
            cause = cause.__cause__ or cause.__context__
        if cause is None:
            raise
        raise UserError(
            f"The disk of {Path.cwd()} is full. Free some space and run again: "
            "the stage goes on from its last checkpoint."
        ) from error
