"""Running commands in a workspace, as a user would."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import psutil
from ruamel.yaml import YAML

from coa_core.system import telemetry
from tests.graph import ROOT


def environment(extra=()):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("MLFLOW_", "PREFECT_"))}
    return inherited | {"PATH": path, "PYTHONPATH": str(ROOT)} | telemetry.OFF | dict(extra)


def start(folder, module, *arguments, env=(), **options):
    command = [sys.executable, "-m", module, *map(str, arguments)]
    return subprocess.Popen(command, cwd=folder, env=environment(env), **options)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.2)
    return found


def processes_in(folder):
    found = psutil.process_iter(["cwd", "cmdline"])
    return [p for p in found if p.info["cwd"] == str(folder) and p.pid != os.getpid()]


def run(folder, module, *arguments, status=0, env=()):
    done = subprocess.run(
        [sys.executable, "-m", module, *map(str, arguments)],
        cwd=folder,
        env=environment(env),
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
            section = section.setdefault(key, {})
        section[last] = value
    yaml.dump(params, folder / "params.yaml")


def commit(folder):
    for command in ("config user.name test", "config user.email test@example.com", "add -A"):
        subprocess.run(["git", *command.split()], cwd=folder, check=True)
    subprocess.run(["git", "commit", "--quiet", "-m", "Start"], cwd=folder, check=True)


def runs_in(folder, uri=None):
    """A client, and the runs from newest to oldest."""
    from mlflow import MlflowClient

    client = MlflowClient(uri or f"sqlite:///{folder / 'mlflow.db'}")
    return client, client.search_runs([client.get_experiment_by_name("coa").experiment_id])


def metrics(folder, stage):
    return json.loads((folder / "metrics" / f"{stage}.json").read_text())
