"""`coa init` and `coa upgrade`. A workspace has params, the graph and DVC, but none of our code."""

import io
import json
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from itertools import count, takewhile
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from ruamel.yaml import YAMLError

from coa_core import __version__
from coa_core.data.tables import write_tasks
from coa_core.data.world import REWORDED
from coa_core.params import read_params
from coa_core.presets import PRESETS, params_text, round_trip_yaml
from coa_core.runtime import paths
from coa_core.runtime.pinned_splits import PINNED, pin_splits
from coa_core.runtime.run import locked_stages
from coa_core.stages import STAGES
from coa_core.system.errors import UserError
from coa_core.tools.search import note_digest

_PACKAGE = Path(__file__).parents[1]
_CHOICES = f"One of {', '.join(PRESETS)}."
_PLUGINS = ("tools.py", "rewards.py", "teams.py", "model_lists/.gitignore", "tool_files/.gitignore")
_IGNORED = "/.coa/\n/artifacts/\n/reports/\n/mlflow.db*\n/mlruns/\n/dvc_plots/\n__pycache__/\n"
_REMOVED = {
    "rl": ("skip_certain",),
    "comas": ("skip_certain",),
    "sft": ("teach_judge", "judge_runs"),
    "xmas_design": ("selectors",),
}
_RENAMED = {("comas", "reward", "vote"): "checked"}


def init(folder: Path, /, preset: Annotated[str, Parameter(help=_CHOICES)] = "quickstart") -> None:
    params = params_text(preset, _template("params.yaml").read_text())
    example = PRESETS[preset].with_suffix("")
    own = ["data", *(path.name for path in example.glob("[!_]*"))] if example.is_dir() else []
    for name in ("params.yaml", "dvc.yaml", ".dvc", *own):
        if (folder / name).exists():
            raise UserError(f"{folder / name} exists, and is left as it is. Name a new folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "params.yaml").write_text(params)
        _copy_example(example, folder)
        write_graph(folder)
        with (folder / ".gitignore").open("a") as file:
            file.write(f"\n{_IGNORED}" if file.tell() else _IGNORED)
    except OSError as error:
        raise UserError(
            f"Cannot write to {folder}: {error.strerror}. Name another folder."
        ) from error
    _init_dvc(folder)
    sources = round_trip_yaml().load(params)["data"].get("files", {}).values()
    sql = round_trip_yaml().load(params)["tools"].get("sql") or {}
    named = [*(each["path"] for each in sources), *filter(None, [sql.get("databases")])]
    missing = [path for path in named if not (folder / path).exists()]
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
    """Writes dvc.yaml, and any example plug-in that is missing."""
    for plugin in (Path("plugins", name) for name in _PLUGINS):
        if not (folder / plugin).exists():
            (folder / plugin).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(_template(str(plugin)), folder / plugin)
    (folder / "dvc.yaml").write_bytes(_template("dvc.yaml").read_bytes())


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


def upgrade() -> None:
    """Gives the workspace this version's graph. Its plug-ins and results stay."""
    if not Path("dvc.yaml").is_file():
        raise UserError("This is no workspace that `coa init` made. Go to one, and run this there.")
    mended, changes = _upgraded_params()
    if not changes:
        read_params()
    try:
        finished = _finished() if paths.OLD_GRAPH.exists() else []
        if changes:
            Path("params.yaml").write_text(mended, encoding="utf-8")
            print(f"In params.yaml, {', '.join(changes)}. CHANGELOG.md says why.")
            read_params()
        if pinned := pin_splits():
            print(f"{pinned} tasks keep their splits. Commit {PINNED}, which says so.")
        if paths.INDEX.is_dir():  # Version 0.2.0 made neither of these two files.
            note_digest(paths.INDEX)
        if paths.split("test").exists() and not paths.split(REWORDED).exists():
            write_tasks([], paths.split(REWORDED))
        _replace_graph()
        paths.OLD_GRAPH.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"Cannot write to this workspace: {error.strerror}.") from error
    print(f"The workspace is at version {__version__}.")
    if finished:
        print(
            "`dvc repro` would now train again. To keep what has finished, first run:\n"
            f"  dvc repro synthesize && dvc commit --force {' '.join(finished)}"
        )


def refuse_old_graph(stage: str) -> None:
    """DVC deleted the stage's outputs before it started us, so they are put back first."""
    from dvc.exceptions import DvcException
    from dvc.repo import Repo

    with Repo() as repo:
        for out in repo.stage.get_target(stage).outs:
            out.use_cache = True  # DVC keeps a copy of the metrics too, for its run cache.
            with suppress(DvcException, OSError):
                if out.hash_info and not out.changed_cache():
                    out.checkout(force=True)
    raise UserError("This workspace is from version 0.3.0 or earlier. Run `coa upgrade`.")


def _finished() -> list[str]:
    """The stages up to the last that trains, as far as they are up to date."""
    status = json.loads(dvc("status", "--json"))
    trained = STAGES[STAGES.index("prepare") : STAGES.index("evaluate")]
    if "settings" in status and "settings" in locked_stages():
        print(
            "params.yaml has changed since the last run. Keep only the stages that it left alone."
        )
    return list(takewhile(lambda s: s in locked_stages() and s not in status, trained))


def _upgraded_params() -> tuple[str, list[str]]:
    """Returns the text of params.yaml for this version, and what has changed in it."""
    yaml, changes = round_trip_yaml(), []
    try:
        params = yaml.load(Path("params.yaml"))
    except (OSError, YAMLError, RecursionError):  # `read_params` explains such a file.
        return "", []
    given = params.items() if isinstance(params, dict) else ()
    sections = {name: section for name, section in given if isinstance(section, dict)}
    for name, keys in _REMOVED.items():
        for key in (key for key in keys if key in sections.get(name, ())):
            del sections[name][key]
            changes.append(f"{name}.{key} is gone")
    for (name, key, old), new in _RENAMED.items():
        if sections.get(name, {}).get(key) == old:
            sections[name][key] = new
            changes.append(f"{name}.{key} is now {new}")
    yaml.dump(params, text := io.StringIO())
    return text.getvalue(), changes


def _replace_graph() -> None:
    before = Path("dvc.yaml").read_bytes()
    kept = next(path for n in count(1) if not (path := Path(f"dvc.before-{n}.yaml")).exists())
    kept.write_bytes(before)
    write_graph(Path())
    if Path("dvc.yaml").read_bytes() == before:
        kept.unlink()
    else:
        print(f"The earlier graph is {kept}. Carry over any edits of your own.")
