"""The nodes of the graph, a process each. DVC calls these commands, and people call `dvc repro`."""

import asyncio
import errno
import logging
import os
import re
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil

from coa_core.commands.achieved import achieved
from coa_core.commands.check import refuse_leftover_overrides
from coa_core.commands.terminal import printable
from coa_core.net.cache import refresh_all
from coa_core.params import read_params, stage_module
from coa_core.runtime import paths
from coa_core.runtime.fingerprint import Fingerprint, UserFiles
from coa_core.runtime.launch import joined, launch
from coa_core.runtime.resume import FORCED, drop_recorded, mark_finished, resume_folder
from coa_core.runtime.run import StageRun, flatten, origin_of, origin_tags, record_origin, result_id
from coa_core.stages import STAGES, StageName
from coa_core.system.errors import UserError
from coa_core.system.processes import end_with_parent, rank, under_torchrun
from coa_core.system.settings import Settings
from coa_core.tracking.courier import courier
from coa_core.tracking.outbox import PIPELINE

log = logging.getLogger(__name__)
_SAVED = "COA_RESUME_FOLDER"  # for the processes that torchrun starts


def settings() -> None:
    """The first node writes each stage's fingerprint, and says what has changed in it."""
    refuse_leftover_overrides()
    params, changed = read_params(), dict[str, list[str]]()
    for name in STAGES:
        now, then = Fingerprint.of(params[name]), Fingerprint.read(paths.settings(name))
        if then and then != now:
            changed.setdefault(now.explain(then), []).append(name)
        now.write(paths.settings(name))
    for why, names in changed.items():
        print(printable(f"For {', '.join(names)}: {why}."))


def stage(stage: StageName, /) -> None:
    end_with_parent()  # A stage that outlived its `dvc` would be joined by a second copy.
    refuse_leftover_overrides()
    everything: dict[str, Any] = read_params()
    params, settings = everything[stage], everything["run"]
    if under_torchrun():
        return _run(stage, everything, Path(os.environ[_SAVED]))
    drop_recorded()
    with _explaining_a_full_disk():
        # There may have been an edit since the first node ran. DVC reads this file at the end.
        (fingerprint := Fingerprint.of(params)).write(paths.settings(stage))
        saved = resume_folder(stage, fingerprint, _is_forced())
    if (saved / FORCED).exists():
        refresh_all()
    own: Any = getattr(params, stage, None)
    learner = own.learner if hasattr(own, "learner") and own.enabled else None
    if learner and learner.processes * learner.nodes > 1:
        os.environ[_SAVED] = str(saved)
        launch(stage, learner, settings.node_launcher)
    else:
        _run(stage, everything, saved)
    mark_finished(saved)
    _disown_if_edited(stage, params, fingerprint, saved)
    return None


def _is_forced() -> bool:
    """DVC tells a stage nothing of `--force`, so it is read from the command that started it."""
    words = psutil.Process(os.getppid()).cmdline() if "DVC_STAGE" in os.environ else []
    return any(re.fullmatch(r"--force(-downstream)?|-[a-zA-Z]*f[a-zA-Z]*", word) for word in words)


def _disown_if_edited(stage: str, params: Settings, before: Fingerprint, saved: Path) -> None:
    """A result that may mix two versions of a file belongs to neither, and stays stale."""
    now = replace(before, files=UserFiles(params).digests())
    if edited := now.changed(before):
        files = before.files | dict.fromkeys(edited, "edited while the stage ran")
        replace(before, files=files).write(paths.settings(stage))
        shutil.rmtree(saved)
        log.warning(
            "%s changed while %s ran, so the next `dvc repro` runs it again. If a tool writes "
            'that file, add "!%s" to tools.files.',
            *(", ".join(edited), stage, edited[0]),
        )


def _run(stage: str, everything: Mapping[str, Any], saved: Path) -> None:
    params, run = everything[stage], StageRun(stage, everything["run"], saved)
    with joined(params), _explaining_a_full_disk():
        (paths.ARTIFACTS / stage).mkdir(parents=True, exist_ok=True)
        if _uses_vllm(stage, params):
            from coa_core.commands.devices.plan import placed

            params = placed(stage, everything)
        if rank():
            asyncio.run(stage_module(stage).run(params, run))
            return
        with courier(run.id), _tracked(run, everything):
            run.finish(metrics := asyncio.run(stage_module(stage).run(params, run)))
    if line := achieved(stage, metrics):
        print(printable(line))


def _uses_vllm(stage: str, params: Any) -> bool:
    own = getattr(params, stage.removesuffix("_audit"), None)
    return getattr(own, "backend", None) == "vllm"


@contextmanager
def _tracked(run: StageRun, params: Mapping[str, Any]) -> Iterator[None]:
    """No process spans a `dvc repro`, so the last stage's run stands for the whole pipeline."""
    whole = run.stage == "report"
    shown: dict[str, Any] = {}
    for stage in STAGES if whole else [run.stage]:
        shown |= flatten(params[stage].model_dump(mode="json"))
    texts = {key: str(value)[:6000] for key, value in shown.items()}
    if whole:
        run.origins = {stage: origin_of(stage, params[stage]) for stage in STAGES[:-1]}
    earlier = sum(origin["seconds"] for origin in run.origins.values())
    run.post("start", name=PIPELINE if whole else run.stage, params=texts, earlier_s=earlier)
    tags, started = origin_tags(run.stage), time.monotonic()
    run.post("tags", tags=tags)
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
