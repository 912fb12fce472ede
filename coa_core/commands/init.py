"""Makes a workspace: params, the graph and a DVC repository, with no source code."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from coa_core import __version__
from coa_core.presets import PRESETS, params_text, round_trip_yaml
from coa_core.runtime.paths import VERSION_FILE
from coa_core.system.errors import UserError

_PACKAGE = Path(__file__).parents[1]
_PLUGINS = ("tools.py", "rewards.py", "teams.py", "model_lists/.gitignore", "tool_files/.gitignore")
_IGNORED = {
    ".gitignore": (
        "/.coa/\n/artifacts/\n/reports/\n/mlflow.db*\n/mlruns/\n/dvc_plots/\n__pycache__/\n"
    ),
    "inputs/.gitignore": "*.sha256\n",
}


def init(folder: Path, preset: str) -> None:
    params = params_text(preset, _template("params.yaml").read_text())
    example = PRESETS[preset].with_suffix("")
    own = ["data", *(path.name for path in example.glob("[!_]*"))] if example.is_dir() else []
    for name in ("params.yaml", "dvc.yaml", ".dvc", *own):
        if (folder / name).exists():
            raise UserError(f"{folder / name} exists, and is left as it is. Name a new folder.")
    try:
        (folder / "inputs").mkdir(parents=True, exist_ok=True)
        (folder / "params.yaml").write_text(params)
        _copy_example(example, folder)
        write_graph(folder)
        for path, text in _IGNORED.items():
            with (folder / path).open("a") as file:
                file.write(f"\n{text}" if file.tell() else text)
    except OSError as error:
        raise UserError(
            f"Cannot write to {folder}: {error.strerror}. Name another folder."
        ) from error
    _init_dvc(folder)
    sources = round_trip_yaml().load(params)["data"].get("files", {}).values()
    missing = [each["path"] for each in sources if not (folder / each["path"]).exists()]
    print(f"Made {folder} with the {preset} preset. Run `dvc repro` in it.")
    if missing:
        print(f"First add {', '.join(missing)}, or name your own files in its params.yaml.")


def _copy_example(example: Path, folder: Path) -> None:
    """A preset's folder has its plug-ins, and a script that makes its data."""
    files = [path.relative_to(example) for path in example.rglob("*.py")]
    for name in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(example / name, folder / name)
    if files:
        _output(folder, sys.executable, "make_data.py")


def write_graph(folder: Path) -> None:
    """Writes dvc.yaml and the files that it depends on."""
    for plugin in (Path("plugins", name) for name in _PLUGINS):
        if not (folder / plugin).exists():
            (folder / plugin).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(_template(str(plugin)), folder / plugin)
    # The package's version takes the place of its files, which end each stage's deps.
    graph = re.sub(r"coa_core(/[^\]]*)?]", f"{VERSION_FILE}]", _template("dvc.yaml").read_text())
    (folder / "dvc.yaml").write_text(re.sub(rf",\s+(?={VERSION_FILE})", ", ", graph))
    (folder / VERSION_FILE).write_text(f"{__version__}\n")


def dvc(*arguments: str, folder: Path = Path()) -> str:
    return _output(folder, sys.executable, "-m", "dvc", *arguments)


def _template(name: str) -> Path:
    """A wheel carries a copy of the checkout's file."""
    packaged = _PACKAGE / "workspace" / name
    return packaged if packaged.is_file() else _PACKAGE.parent / name


def _init_dvc(folder: Path) -> None:
    _output(folder, "git", "init", "--quiet")
    dvc("init", "--quiet", folder=folder)
    (folder / ".dvc" / "config").write_text(
        "[core]\n    analytics = false\n    check_update = false\n"
    )


def _output(folder: Path, *command: str) -> str:
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"  # for a stage's python
    done = subprocess.run(
        command, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    if done.returncode:
        raise UserError(f"`{' '.join(command)}` failed in {folder}: {done.stderr.strip()}")
    return done.stdout
