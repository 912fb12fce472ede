"""Records what a release offers, and a workspace that it has run to the end.

Run it with only that release's checkout on PYTHONPATH: `python tests/releases/record.py`.
"""

import importlib
import inspect
import io
import json
import re
import subprocess
import sys
import tarfile
import tempfile
from contextlib import chdir, redirect_stdout, suppress
from dataclasses import fields, is_dataclass
from pathlib import Path
from unittest.mock import patch

from ruamel.yaml import YAML

from coa_core import __version__, api, cli
from coa_core.stages import STAGES

CHANGES = {
    "student": "model",
    "teacher": {"model": "model", "max_tokens": 8},
    "data": {
        "splits": {"test": 3, "dev": 2, "sft": 3, "rl": 4, "comas": 2},
        "files": {
            "mine": {"path": "tasks.csv", "use": "train"},
            "wiki": {"path": "passages.jsonl", "use": "corpus"},
            "logs": {"path": "logs.json", "use": "trajectories"},
        },
    },
    "tools": {"python": False, "custom": {"days_between": {"path": "plugins.tools:days_between"}}},
    "agent": {"max_tokens": 32},
    "sft": {"epochs": 1, "teach_judge": False},
    "rl": {"reward": "plugins.rewards:frugal"},
    "xmas": {"pool": {"small": "model", "agent": "comas"}, "helpers": ["small"]},
    "xmas_design": {"custom": {"second_opinion": {"path": "plugins.teams:second_opinion"}}},
}
_NOT_KEPT = (".git", ".dvc/tmp", ".coa", "mlflow.db", "mlruns")


def interface():
    """A line for each Python name and argument, command and flag, and params key and choice."""
    lines = {*_python(), *_commands()}
    for stage in STAGES:
        schema = importlib.import_module(f"coa_core.stages.{stage}").Params.model_json_schema()
        lines.update(_keys(schema, schema.get("$defs", {}), "params"))
    return lines


def _python():
    for name in api.__all__:
        value = getattr(api, name)
        members = inspect.getmembers(value, inspect.isfunction) if inspect.isclass(value) else []
        own = {f"{name}.{key}": each for key, each in members if not key.startswith("_")}
        yield f"api {name}"
        if is_dataclass(value):
            yield from (f"api {name}.{f.name}" for f in fields(value) if f.name[0] != "_")
        for path, function in (own if inspect.isclass(value) else {name: value}).items():
            for place, argument in enumerate(inspect.signature(function).parameters.values()):
                at = "" if argument.kind is argument.KEYWORD_ONLY else f" at {place}"
                yield f"api {path}({argument.name}{at})"


def _commands():
    def help_of(*words):
        with patch("sys.argv", ["coa", *words, "--help"]), redirect_stdout(io.StringIO()) as text:  # noqa: SIM117
            with suppress(SystemExit):
                cli.main()
        return text.getvalue()

    for command in re.findall(r"^    (\w+) ", help_of(), re.M):
        for flag in re.findall(r"^  (?:-\w, )?(--[\w-]+)", help_of(command), re.M):
            yield f"coa {command} {flag}"


def _keys(node, definitions, path):
    yield path
    yield from (f"{path} = {choice}" for choice in node.get("enum", ()))
    for key, inner in node.get("properties", {}).items():
        yield from _keys(inner, definitions, f"{path}.{key}")
    inner = [*node.get("anyOf", ()), *node.get("oneOf", ())]
    inner += [node.get(name) for name in ("items", "additionalProperties")]
    inner += [definitions[node["$ref"].rpartition("/")[2]]] if "$ref" in node else []
    for each in inner:
        yield from _keys(each, definitions, path) if isinstance(each, dict) else ()


def _make_workspace():
    def run(*command):
        subprocess.run([sys.executable, "-m", *command], check=True)

    run("coa_core", "init", ".", "--preset", "smoke")
    importlib.import_module("tests.tiny").save_model("model", width=16)
    rows = "".join(f"Who lives in house {n}?,Owner {n}\n" for n in range(30))
    Path("tasks.csv").write_text(f"question,answer\n{rows}")
    pages = ({"title": f"House {n}", "text": f"Owner {n} lives here."} for n in range(30))
    Path("passages.jsonl").write_text("".join(json.dumps(page) + "\n" for page in pages))
    logs = [{"instruction": f"{n}?", "input": "", "output": f"<answer>{n}</answer>"} for n in "ab"]
    Path("logs.json").write_text(json.dumps(logs))
    yaml = YAML()
    params = yaml.load(Path("params.yaml"))
    for key, value in CHANGES.items():
        params[key] = {**params[key], **value} if isinstance(value, dict) else value
    yaml.dump(params, Path("params.yaml"))
    run("dvc", "repro")
    run("coa_core", "export", "exported", "--model", "sft")


def _kept(member):
    path = Path(member.name)
    if "__pycache__" in path.parts or any(map(path.is_relative_to, _NOT_KEPT)):
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    (target := Path(__file__).resolve().parent / __version__).mkdir()
    (target / "interface.txt").write_text("".join(f"{line}\n" for line in sorted(interface())))
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        _make_workspace()
        with tarfile.open(target / "workspace.tar.xz", "w:xz") as archive:
            archive.add(".", filter=_kept)
