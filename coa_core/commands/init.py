"""Makes a workspace: params, the graph and a DVC repository, with no source code."""

import shutil
import subprocess
import sys
from collections.abc import Mapping, MutableMapping
from itertools import count
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from coa_core import __version__
from coa_core.system.errors import UserError

VERSION_FILE = Path("coa.version")
_PACKAGE = Path(__file__).parents[1]
_PLUGINS = ("tools.py", "rewards.py", "teams.py", "model_lists/.gitignore")
_IGNORED = {
    ".gitignore": (
        "/.coa/\n/artifacts/\n/reports/\n/mlflow.db*\n/mlruns/\n/dvc_plots/\n__pycache__/\n"
    ),
    "inputs/.gitignore": "*.sha256\n",
}


def init(folder: Path, preset: str) -> None:
    presets = {path.stem: path for path in (_PACKAGE / "presets").glob("*.yaml")}
    if preset not in presets:
        raise UserError(f"There is no preset {preset!r}. Choose from {', '.join(sorted(presets))}.")
    for name in ("params.yaml", "dvc.yaml", ".dvc"):
        if (folder / name).exists():
            raise UserError(f"{folder / name} exists, and is left as it is. Name a new folder.")

    yaml = round_trip_yaml()
    params = yaml.load(_template("params.yaml"))
    _overlay(params, yaml.load(presets[preset]) or {})
    try:
        (folder / "inputs").mkdir(parents=True, exist_ok=True)
        yaml.dump(params, folder / "params.yaml")
        _write_graph(folder)
        for path, text in _IGNORED.items():
            with (folder / path).open("a") as file:
                file.write(f"\n{text}" if file.tell() else text)
    except OSError as error:
        raise UserError(
            f"Cannot write to {folder}: {error.strerror}. Name another folder."
        ) from error
    _init_dvc(folder)
    print(f"Made {folder} with the {preset} preset. Run `dvc repro` in it.")


def upgrade() -> None:
    """Gives the workspace this version's graph. Its params, plug-ins and results stay."""
    if not (VERSION_FILE.is_file() and Path("dvc.yaml").is_file()):
        raise UserError("This is no workspace that `coa init` made. Go to one, and run this there.")
    before = Path("dvc.yaml").read_bytes()
    kept = next(path for n in count(1) if not (path := Path(f"dvc.before-{n}.yaml")).exists())
    try:
        kept.write_bytes(before)
        _write_graph(Path())
    except OSError as error:
        raise UserError(f"Cannot write to this workspace: {error.strerror}.") from error
    if Path("dvc.yaml").read_bytes() == before:
        kept.unlink()
    else:
        print(f"The earlier graph is {kept}. Carry over any edits of your own.")
    print(f"The workspace is at version {__version__}. `dvc repro` runs what is stale.")


def _write_graph(folder: Path) -> None:
    """With the files that it depends on."""
    for plugin in (Path("plugins", name) for name in _PLUGINS):
        if not (folder / plugin).exists():
            (folder / plugin).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(_template(str(plugin)), folder / plugin)
    yaml = round_trip_yaml()
    yaml.dump(_without_source(yaml.load(_template("dvc.yaml"))), folder / "dvc.yaml")
    (folder / VERSION_FILE).write_text(f"{__version__}\n")


def round_trip_yaml() -> YAML:
    yaml = YAML()
    yaml.width = 200
    yaml.representer.add_representer(
        type(None), lambda dumper, _: dumper.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    return yaml


def _template(name: str) -> Path:
    """A wheel carries a copy of the checkout's file."""
    packaged = _PACKAGE / "workspace" / name
    return packaged if packaged.is_file() else _PACKAGE.parent / name


def _overlay(params: MutableMapping[str, Any], changes: Mapping[str, Any]) -> None:
    for key, value in changes.items():
        # A preset's pool takes the place of the usual one.
        if key != "pool" and isinstance(value, Mapping) and params.get(key):
            _overlay(params[key], value)
        else:
            params[key] = value


def _without_source(graph: Mapping[str, Any]) -> dict[str, Any]:
    """The package's version takes the place of its files in every stage's deps."""
    stages = {}
    for name, stage in graph["stages"].items():
        stages[name] = dict(stage)
        if "deps" in stage:
            data = [dep for dep in stage["deps"] if not dep.startswith("coa_core/")]
            stages[name]["deps"] = [str(VERSION_FILE), *data]
    return {**graph, "stages": stages}


def _init_dvc(folder: Path) -> None:
    def run(*command: str) -> None:
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        if done.returncode:
            raise UserError(f"`{' '.join(command)}` failed in {folder}: {done.stderr.strip()}")

    dvc = (sys.executable, "-m", "dvc")
    run("git", "init", "--quiet")
    run(*dvc, "init", "--quiet")
    (folder / ".dvc" / "config").write_text(
        "[core]\n    analytics = false\n    check_update = false\n"
    )
