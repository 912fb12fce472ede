"""Decides which earlier work a stage goes on from, and when that work is deleted.

Each folder under `.coa/resume/STAGE/` belongs to one fingerprint and one set of inputs. In it,
training keeps its snapshots (`training/snapshots.py`), and other stages their finished rows
(`evaluation/journal.py`). RL and CoMAS keep their folder after they finish, so that they can go on.
"""

import hashlib
import logging
import os
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from coa_core.runtime import paths
from coa_core.runtime.fingerprint import Fingerprint
from coa_core.runtime.run import inputs_of, locked_stages
from coa_core.system.digests import digest_of

log = logging.getLogger(__name__)
# Their learning rate, tasks and seeds at a step do not depend on how many steps follow.
EXTENDABLE = ("rl", "comas")
FORCED = "forced"  # This file marks a run that takes nothing from any cache.
_RECORD = "fingerprint.json"
_FINISHED = "finished"
_RECORDED = "recorded"  # by DVC, after it had finished
_EXPERIMENT = "exp-"  # begins the name of a folder of `dvc exp run`


def resume_folder(stage: str, fingerprint: Fingerprint, forced: bool = False) -> Path:
    """The folder in which the stage works, with any earlier work that it can use."""
    inputs = {path.as_posix(): digest_of(path) for path in inputs_of(stage)}
    now = replace(fingerprint, files=fingerprint.files | inputs)
    folder = paths.RESUME / stage / (_EXPERIMENT * ("DVC_EXP_NAME" in os.environ) + now.key)
    goes_on = (folder / FORCED).exists() and not _is_finished(folder)
    if (folder / _RECORDED).exists() or (forced and not goes_on):
        shutil.rmtree(folder, ignore_errors=True)
    elif not _has_work(folder):
        _take_over_or_explain(stage, now, folder)
    now.write(folder / _RECORD)
    (folder / _RECORD).touch()
    if forced:
        (folder / FORCED).touch()
    return folder


def mark_finished(folder: Path) -> None:
    """The mark holds the hash under which DVC will record the stage's metrics."""
    metrics = (paths.METRICS / f"{folder.parent.name}.json").read_bytes()
    (folder / _FINISHED).write_text(hashlib.md5(metrics, usedforsecurity=False).hexdigest())


def drop_recorded() -> None:
    """Deletes work once DVC has stored the stage's outputs, which a crash could lose until then.

    A run also replaces the runs before it, but experiments and main runs leave each other alone.
    """
    for marker in filter(_is_in_lock, list(paths.RESUME.glob(f"*/*/{_FINISHED}"))):
        folder, stage, finished = marker.parent, marker.parent.parent, _time(marker)
        kept = folder if stage.name in EXTENDABLE else None
        rivals = (f for f in stage.iterdir() if f != kept and _are_alike(f, folder))
        dropped = [each for each in rivals if _time(each / _RECORD) <= finished]
        for each in [*dropped, *sorted(folder.glob("step-*"))[:-1]]:
            shutil.rmtree(each, ignore_errors=True)
        with suppress(FileNotFoundError):  # It was dropped, or a parallel stage got here first.
            marker.replace(folder / _RECORDED)


def _is_in_lock(marker: Path) -> bool:
    if not 0 < _time(marker) < _time(Path("dvc.lock")):
        return False
    outs = locked_stages().get(marker.parent.parent.name, {}).get("outs", ())
    with suppress(FileNotFoundError):
        return marker.read_text() in [out.get("md5") for out in outs]
    return False


def _take_over_or_explain(stage: str, now: Fingerprint, folder: Path) -> None:
    """Takes the work of a run that differs only in its steps, or says why none can be used."""
    steps = f"{stage}.steps"
    earlier = sorted(filter(_has_work, folder.parent.glob("*")), key=lambda f: _time(f / _RECORD))
    for other in sorted(earlier, key=_last_step, reverse=True):
        then = Fingerprint.read(other / _RECORD)
        extends = stage in EXTENDABLE and _last_step(other) <= now.settings.get(steps, 0)
        if then and now.changed(then) in ([], *[[steps]] * extends):
            shutil.rmtree(folder, ignore_errors=True)
            (shutil.move if _are_alike(other, folder) else shutil.copytree)(other, folder)
            for marker in (_FINISHED, _RECORDED, FORCED):
                (folder / marker).unlink(missing_ok=True)
            return
    if not (earlier := [each for each in earlier if _are_alike(each, folder)]):
        return
    then = Fingerprint.read((latest := earlier[-1]) / _RECORD)
    if _is_finished(latest) and not (then and stage in EXTENDABLE and steps in now.changed(then)):
        return  # After an ordinary edit, nobody expects the stage to go on.
    advice = " It is kept until this run ends, so you can still stop and undo that." if then else ""
    if stage == "generate":
        advice += " The teacher's finished runs are reused unless the change affects them."
    log.warning(
        "%s starts from the beginning. Its checkpoint%s cannot be used, because %s.%s",
        stage,
        f" after step {step}" if (step := _last_step(latest)) else "",
        now.explain(then) if then else "an earlier version made it",
        advice,
    )


def _are_alike(one: Path, other: Path) -> bool:
    return one.name.startswith(_EXPERIMENT) == other.name.startswith(_EXPERIMENT)


def _has_work(folder: Path) -> bool:
    return any(
        path.name not in (_RECORD, _FINISHED, _RECORDED, FORCED) for path in folder.glob("*")
    )


def _is_finished(folder: Path) -> bool:
    return (folder / _FINISHED).exists() or (folder / _RECORDED).exists()


def _last_step(folder: Path) -> int:
    whole = (path.parent.name for path in folder.glob("step-*/state.json"))
    return max((int(name.removeprefix("step-")) for name in whole), default=0)


def _time(path: Path) -> int:
    return path.stat().st_mtime_ns if path.exists() else 0
