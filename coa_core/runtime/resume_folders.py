"""Where a stage keeps what it resumes from, and why an earlier run's folder cannot serve.

A folder under `.coa/resume/STAGE/` belongs to one set of result settings, inputs and code, which
are written down in it. RL and CoMAS keep theirs after they finish, so that they can go on.
"""

import hashlib
import json
import logging
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from coa_core.runtime import paths
from coa_core.runtime.provenance import locked_stages, made_from
from coa_core.system.processes import under_torchrun
from coa_core.system.sealed import sealing
from coa_core.system.settings import Settings

log = logging.getLogger(__name__)
# Their learning rate, tasks and seeds at a step do not depend on how many steps follow.
EXTENDABLE = ("rl", "comas")
_RECORD = "made_from.json"
_FINISHED = "finished"
_RECORDED = "recorded"  # by DVC, after it had finished
_CHANGES_SHOWN = 5


def resume_folder(stage: str, params: Settings) -> Path:
    """The stage's own folder. It takes over that of a run which differs only in its steps."""
    record = json.dumps(made_from(stage, params), sort_keys=True).encode()
    folder = paths.RESUME / stage / hashlib.sha256(record).hexdigest()[:20]
    if under_torchrun():  # the process that launched this one has done the rest
        return folder
    if (folder / _RECORDED).exists():  # nothing is stale, so this run was forced
        shutil.rmtree(folder)
    if not _has_work(folder):
        _take_over_or_explain(stage, json.loads(record), folder)
    with sealing(folder / _RECORD) as file:
        file.write(record)
    return folder


def mark_finished(folder: Path) -> None:
    """With the hash under which DVC will record the stage's metrics."""
    metrics = (paths.METRICS / f"{folder.parent.name}.json").read_bytes()
    (folder / _FINISHED).write_text(hashlib.md5(metrics, usedforsecurity=False).hexdigest())


def drop_recorded() -> None:
    """Only once DVC has stored a stage's outputs: until then a crash or a full disk loses them."""
    for marker in filter(_is_in_lock, list(paths.RESUME.glob(f"*/*/{_FINISHED}"))):
        folder, stage, finished = marker.parent, marker.parent.parent, _time(marker)
        kept = folder if stage.name in EXTENDABLE else None
        dropped = [f for f in stage.iterdir() if f != kept and _time(f / _RECORD) <= finished]
        for each in [*dropped, *sorted(folder.glob("step-*"))[:-1]]:
            shutil.rmtree(each, ignore_errors=True)
        with suppress(FileNotFoundError):  # it was dropped, or a parallel stage got here first
            marker.replace(folder / _RECORDED)


def _is_in_lock(marker: Path) -> bool:
    if not 0 < _time(marker) < _time(Path("dvc.lock")):
        return False
    outs = locked_stages().get(marker.parent.parent.name, {}).get("outs", ())
    with suppress(FileNotFoundError):
        return marker.read_text() in [out.get("md5") for out in outs]
    return False


def _take_over_or_explain(stage: str, now: Mapping[str, Any], folder: Path) -> None:
    steps = f"{stage}.steps"
    earlier = sorted(filter(_has_work, folder.parent.glob("*")), key=lambda f: _time(f / _RECORD))
    for other in sorted(earlier, key=_last_step, reverse=True) if stage in EXTENDABLE else ():
        if _changed(_record(other), now) == [steps] and _last_step(other) <= now[steps]:
            for marker in (_FINISHED, _RECORDED):
                (other / marker).unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            other.rename(folder)
            return
    if not earlier:
        return
    then = _record(latest := earlier[-1])
    if _is_finished(latest) and (stage not in EXTENDABLE or then.get(steps) == now[steps]):
        return  # an ordinary edit, after which nobody expects the stage to go on
    reasons = list(_reasons(then, now))
    if len(reasons) > _CHANGES_SHOWN:
        reasons[_CHANGES_SHOWN:] = [f"{len(reasons) - _CHANGES_SHOWN} more things have changed"]
    advice = " It is kept until this run ends, so you can still stop and undo that." if then else ""
    if stage == "generate":
        advice += " The teacher's finished runs are reused unless the change affects them."
    log.warning(
        "%s starts from the beginning. Its checkpoint%s cannot be used, because %s.%s",
        stage,
        f" after step {step}" if (step := _last_step(latest)) else "",
        "; ".join(reasons),
        advice,
    )


def _reasons(then: Mapping[str, Any], now: Mapping[str, Any]) -> Iterator[str]:
    if not then:
        yield "it does not say what it was made from, as those before version 0.3 do not"
        return
    for name in _changed(then, now):
        old, new = then.get(name, ""), now.get(name, "")
        if all(isinstance(value, int | float | None) for value in (old, new)):
            yield f"{name} was {json.dumps(old)} and is now {json.dumps(new)}"
        else:  # text could be a secret
            yield f"{name} has changed"


def _changed(then: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    return [name for name in sorted({*then, *now}) if then.get(name, ...) != now.get(name, ...)]


def _record(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / _RECORD).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _has_work(folder: Path) -> bool:
    notes = (_RECORD, _FINISHED, _RECORDED)
    return any(not path.name.startswith(notes) for path in folder.glob("*"))


def _is_finished(folder: Path) -> bool:
    return (folder / _FINISHED).exists() or (folder / _RECORDED).exists()


def _last_step(folder: Path) -> int:
    whole = (path.parent.name for path in folder.glob("step-*/state.json"))
    return max((int(name.removeprefix("step-")) for name in whole), default=0)


def _time(path: Path) -> int:
    return path.stat().st_mtime_ns if path.exists() else 0
