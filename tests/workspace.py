"""Running commands in a workspace, as a user would."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from ruamel.yaml import YAML

from tests.graph import ROOT


def run(folder, module, *arguments, status=0, env=()):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("MLFLOW_", "PREFECT_"))}
    done = subprocess.run(
        [sys.executable, "-m", module, *map(str, arguments)],
        cwd=folder,
        env=inherited | {"PATH": path, "PYTHONPATH": str(ROOT)} | dict(env),
        capture_output=True,
        text=True,
    )
    assert done.returncode == status, done.stdout[-3000:] + done.stderr[-6000:]
    return done


def repro(folder, *arguments):
    """The stages that ran."""
    return re.findall("Running stage '(.*)'", run(folder, "dvc", "repro", *arguments).stdout)


def edit(folder, changes):
    yaml = YAML(typ="safe")
    params = yaml.load(folder / "params.yaml")
    for dotted, value in changes.items():
        *path, last = dotted.split(".")
        section = params
        for key in path:
            section = section[key]
        section[last] = value
    yaml.dump(params, folder / "params.yaml")


def metrics(folder, stage):
    return json.loads((folder / "metrics" / f"{stage}.json").read_text())
