"""`coa upgrade`: gives a workspace this version's graph. Its plug-ins and results stay."""

import io
import json
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from ruamel.yaml import YAMLError

from coa_core import __version__
from coa_core.commands.init import dvc, write_graph
from coa_core.data.stored_tasks import write_tasks
from coa_core.data.world import REWORDED
from coa_core.params import read_params
from coa_core.presets import round_trip_yaml
from coa_core.runtime import paths
from coa_core.runtime.pinned_splits import PINNED, pin_splits
from coa_core.runtime.provenance import locked_stages
from coa_core.stages import STAGES
from coa_core.system.errors import UserError
from coa_core.system.sealed import digest_of
from coa_core.tools.search import note_digest

_REMOVED = "skip_certain"
_OFFER = paths.STATE / "upgrade.json"  # what `--keep` can keep, and the state in which it can


def upgrade(keep: bool = False) -> None:
    """With `keep`, DVC records the finished outputs as if this version had made them."""
    if not (paths.VERSION_FILE.is_file() and Path("dvc.yaml").is_file()):
        raise UserError("This is no workspace that `coa init` made. Go to one, and run this there.")
    if not (mended := _without_removed_keys()):
        read_params()
    try:
        is_current = paths.VERSION_FILE.read_text().strip() == __version__
        finished = [] if is_current else _finished()  # before params.yaml changes
        if mended:
            Path("params.yaml").write_text(mended, encoding="utf-8")
            print(f"{_REMOVED} is gone from params.yaml, since it biased the gradient.")
            read_params()
        if is_current:
            _replace_graph()
        else:
            if pinned := pin_splits():
                print(f"{pinned} tasks keep their splits. Commit {PINNED}, which says so.")
            if paths.INDEX.is_dir():
                note_digest(paths.INDEX)
            if paths.split("test").exists() and not paths.split(REWORDED).exists():
                write_tasks([], paths.split(REWORDED))
            _replace_graph()
            paths.STATE.mkdir(exist_ok=True)
            _OFFER.write_text(json.dumps({"finished": finished, "state": _state()}))
    except OSError as error:
        raise UserError(f"Cannot write to this workspace: {error.strerror}.") from error
    print(f"The workspace is at version {__version__}.")

    offer = json.loads(_OFFER.read_text()) if _OFFER.is_file() else {"finished": []}
    finished = offer["finished"]
    if finished and offer["state"] != _state():
        if keep:
            raise UserError(
                "Params, inputs or outputs have changed since the upgrade, so nothing was kept. "
                "Undo that change, or keep one stage as it is with `dvc commit STAGE`."
            )
        finished = []
    if keep and finished:
        dvc("repro", "--single-item", "settings")
        dvc("commit", "--force", *finished)
        _OFFER.unlink()
        print(f"Kept the outputs of {', '.join(finished)}.")
    print(_forecast([] if keep else finished))


def _without_removed_keys() -> str:
    """The text of params.yaml, or nothing if it needs no change."""
    yaml = round_trip_yaml()
    with suppress(OSError, YAMLError, RecursionError):  # `read_params` explains such a file.
        params = yaml.load(Path("params.yaml"))
        sections = (
            [params.get(name) for name in ("rl", "comas")] if isinstance(params, dict) else []
        )
        if found := [each for each in sections if isinstance(each, dict) and _REMOVED in each]:
            for section in found:
                del section[_REMOVED]
            yaml.dump(params, text := io.StringIO())
            return text.getvalue()
    return ""


def _forecast(finished: list[str]) -> str:
    status = _status()
    stale = [stage for stage in STAGES if stage in status]
    if not stale:
        return "No stage has to run again."
    text = f"`dvc repro` would run {', '.join(stale)}, and any stage whose inputs they change."
    if finished:
        text += (
            f"\nThese had finished before the upgrade: {', '.join(finished)}. To keep their "
            "outputs as the earlier version made them, run `coa upgrade --keep` now."
        )
    return text


def _finished() -> list[str]:
    status = _status()
    if "settings" in status and "settings" in locked_stages():
        print("params.yaml has changed since the last run, so no stage counts as finished.")
        return []
    return [stage for stage in STAGES if stage in locked_stages() and stage not in status]


def _status() -> dict[str, Any]:
    status = json.loads(dvc("status", "--json"))
    return {stage: why for stage, why in status.items() if why != ["always changed"]}


def _state() -> list[Any]:
    return [digest_of(Path("params.yaml")), digest_of(Path("dvc.lock")), _status()]


def _replace_graph() -> None:
    before = Path("dvc.yaml").read_bytes()
    kept = next(path for n in count(1) if not (path := Path(f"dvc.before-{n}.yaml")).exists())
    kept.write_bytes(before)
    write_graph(Path())
    if Path("dvc.yaml").read_bytes() == before:
        kept.unlink()
    else:
        print(f"The earlier graph is {kept}. Carry over any edits of your own.")
