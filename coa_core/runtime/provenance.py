"""What a run of a stage is made from: for resuming it, and for MLflow."""

import json
import os
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from coa_core import __version__
from coa_core.models.settings import INT8
from coa_core.runtime import paths
from coa_core.runtime.identity import stage_inputs
from coa_core.runtime.run import flatten, result_id
from coa_core.system.sealed import digest_of
from coa_core.system.settings import Settings, result_settings

_PACKAGE = Path(__file__).parents[1]
_ORIGINS = paths.STATE / "origins"
_SOURCE = ("coa_core", "dvc.yaml", "params.yaml")


def _stages(name: str) -> dict[str, Any]:
    found = YAML(typ="safe").load(Path(name)) if Path(name).is_file() else None
    return (found or {}).get("stages", {})


def locked_stages() -> dict[str, Any]:
    return _stages("dvc.lock")


def tracked_keys() -> set[str]:
    """The keys of params.yaml that the graph names. DVC refuses a file without them."""
    listed = (key for stage in _stages("dvc.yaml").values() for key in stage.get("params", ()))
    return {key for key in listed if isinstance(key, str)}


def _deps(stage: str) -> list[Path]:
    return [Path(dep) for dep in _stages("dvc.yaml").get(stage, {}).get("deps", ())]


def made_from(stage: str, params: Settings) -> dict[str, Any]:
    """The stage's result settings, inputs and code, and the files of any model or list it names.

    Each is under the name that a message would call it by.
    """
    settings = stage_inputs(params)
    deps = [dep for dep in _deps(stage) if not dep.is_relative_to(paths.SETTINGS)]
    found = dict(_dotted(settings)) | {dep.as_posix(): digest_of(dep) for dep in deps}
    if not any(dep.parts[0] == _PACKAGE.name for dep in deps):
        found["the installed package"] = digest_of(_PACKAGE)
    return found | dict(_model_files(settings))


def _dotted(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, dict) and value:
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _model_files(settings: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    exists = os.path.isfile  # which, unlike Path's, takes any text
    for text in _texts(settings):
        if text.endswith(".json") and exists(text):
            yield text, digest_of(Path(text))
        elif exists(f"{text}/config.json") or exists(f"{text}/adapter_config.json"):
            for file in filter(Path.is_file, Path(text).iterdir()):
                yield str(file), f"{file.stat().st_size} {file.stat().st_mtime_ns}"


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)
    elif isinstance(value, str) and value:
        yield value.removesuffix(INT8)


def origin_tags(stage: str) -> dict[str, str]:
    """The commit, and DVC's hashes of what the stage reads. The report stands for all stages."""
    tags, deps = {"coa.version": __version__}, _deps(stage)
    if commit := _git("rev-parse", "--verify", "HEAD"):
        changed = _git("status", "--porcelain", "--untracked-files=no", "--", *_SOURCE)
        tags |= {"mlflow.source.git.commit": commit, "git.dirty": str(bool(changed)).lower()}
    for name, locked in locked_stages().items():
        for out in locked.get("outs", ()) if name != stage else ():
            read = stage == "report" or any(dep.is_relative_to(out["path"]) for dep in deps)
            if read and not out["path"].startswith("metrics/"):
                tags[f"dvc.{out['path']}"] = out["md5"]
    return tags


def record_origin(result: str, tags: Mapping[str, str], seconds: float) -> None:
    """Outside what DVC hashes, since it differs between runs that give the same result."""
    origin = {"commit": tags.get("mlflow.source.git.commit", ""), "seconds": seconds}
    _ORIGINS.mkdir(parents=True, exist_ok=True)
    (_ORIGINS / f"{result}.json").write_text(
        json.dumps(origin | {"dirty": tags.get("git.dirty") == "true"})
    )


def origin_of(stage: str, params: Settings) -> dict[str, Any]:
    """What this workspace knows of the run that made the stage's present outputs."""
    outs = locked_stages().get(stage, {}).get("outs", ())
    origin = {"commit": "", "dirty": False, "seconds": 0, "run": ""} | {
        "outputs": {o["path"]: o["md5"] for o in outs if not o["path"].startswith("metrics/")},
        "params": flatten(result_settings(params)),
    }
    for folder in (_ORIGINS, paths.STATE / "runs"):
        with suppress(OSError, ValueError):
            origin |= json.loads((folder / f"{result_id(stage, params)}.json").read_text())
    return origin


def _git(*arguments: str) -> str:
    return subprocess.run(["git", *arguments], capture_output=True, text=True).stdout.strip()
