"""One flow run's hold on a workspace: its lock, its overrides, and DVC."""

import fcntl
import io
import json
import os
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pydot

from coa_core.params import read_params
from coa_core.presets import round_trip_yaml
from coa_core.runtime.paths import FLOW_LOCK, OVERRIDDEN, STATE
from coa_core.system.errors import UserError
from coa_core.system.processes import Child

Say = Callable[[str], None]


def environment() -> dict[str, str]:
    """Returns the environment with this interpreter first on PATH, as stages run `python`."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return os.environ | {"PATH": path, "PYTHONUNBUFFERED": "1"}


def dvc(workspace: Path, *arguments: str, say: Say = lambda _: None) -> tuple[int, str]:
    """Returns DVC's status and last lines. If interrupted, it waits for the stage to end."""
    command = [sys.executable, "-m", "dvc", "--wait-for-lock", *arguments]
    tail = deque[str](maxlen=200)
    with Child(command, environment(), subprocess.PIPE, workspace) as process:
        for line in filter(None, map(str.rstrip, process.stdout or ())):
            say(line)
            tail.append(line)
        return process.wait(), "\n".join(tail)


def read_graph(workspace: Path, target: str) -> dict[str, list[str]]:
    """Maps the target and every stage before it to the stages that it waits for."""
    status, output = dvc(workspace, "dag", "--dot", target)
    if status:
        raise UserError(f"DVC cannot read the graph in {workspace}: {output}")
    (dot,) = pydot.graph_from_dot_data(output[output.index("strict digraph") :]) or []
    graph: dict[str, list[str]] = {node.get_name().strip('"'): [] for node in dot.get_nodes()}
    for edge in dot.get_edges():
        graph[str(edge.get_destination()).strip('"')].append(str(edge.get_source()).strip('"'))
    return graph


@contextmanager
def held(workspace: Path, overrides: Mapping[str, Any], say: Say) -> Iterator[None]:
    """Waits for any other flow run. The overrides stand in params.yaml until this one ends."""
    if not (workspace / "dvc.yaml").is_file():
        raise UserError(f"{workspace} is not a workspace. Make one: coa init DIR")
    (workspace / STATE).mkdir(exist_ok=True)
    params, undo = workspace / "params.yaml", workspace / OVERRIDDEN
    with (workspace / FLOW_LOCK).open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f"Another run is using {workspace}. Waiting for it to end.")
            fcntl.flock(lock, fcntl.LOCK_EX)
        _undo(params, undo, say)  # A run that was killed may have left its overrides.
        try:
            if overrides:
                _override(params, undo, overrides)
            read_params(params)
            yield
        finally:
            _undo(params, undo, say)


def _override(params: Path, undo: Path, overrides: Mapping[str, Any]) -> None:
    read_params(params)
    yaml, before, after = round_trip_yaml(), params.read_bytes(), io.StringIO()
    tree = yaml.load(before)
    for dotted, value in overrides.items():
        *path, last = dotted.split(".")
        section = tree
        for key in path:
            section = section.setdefault(key, {})
            if not isinstance(section, dict):
                raise UserError(f"The override {dotted} has no place: {key} is not a section.")
        section[last] = value
    yaml.dump(tree, after)
    _replace(undo, json.dumps({"before": before.hex(), "after": after.getvalue()}).encode())
    _replace(params, after.getvalue().encode())


def _undo(params: Path, undo: Path, say: Say) -> None:
    if undo.is_file():
        record = json.loads(undo.read_bytes())
        before = bytes.fromhex(record["before"])
        if params.read_bytes() in (before, record["after"].encode()):
            _replace(params, before)
        else:
            _replace(kept := params.with_name("params.before.yaml"), before)
            say(f"{params} was edited during a run, and keeps its overrides. See {kept}.")
        undo.unlink()


def _replace(path: Path, content: bytes) -> None:
    path.with_suffix(".partial").write_bytes(content)
    path.with_suffix(".partial").replace(path)
