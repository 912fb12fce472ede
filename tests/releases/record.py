"""Records a workspace that a release has run to the end, with its caches.

Run it with only that release's checkout on PYTHONPATH: `python tests/releases/record.py`.
"""

import asyncio
import importlib
import json
import subprocess
import sys
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

from ruamel.yaml import YAML

from coa_core import __version__
from coa_core.models.remote.chat import RemoteChat
from coa_core.models.remote.endpoint import Endpoint
from coa_core.types import Sampling
from tests.servers import Response, serve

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
_NOT_KEPT = (".git", ".dvc/tmp", ".coa/resume", ".coa/outbox", "mlflow.db", "mlruns")


async def hosted_replies(url):
    """A plain reply and a verdict, of an endpoint that has a name."""
    chat = RemoteChat(Endpoint(url=url, model="m", name="hosted", retries=0), Path(".coa/cache"))
    settings = [Sampling(16, 0.7, ("END",), 3), Sampling(4, 0.0, choices=("yes", "no"))]
    return [(await chat.reply([{"role": "user", "content": "Well?"}], s)).text for s in settings]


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
    with serve(Response({"choices": [{"message": {"content": "yes"}}]})) as server:
        asyncio.run(hosted_replies(server.url))


def _kept(member):
    path = Path(member.name)
    if "__pycache__" in path.parts or any(map(path.is_relative_to, _NOT_KEPT)):
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    (target := Path(__file__).resolve().parent / __version__).mkdir()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        _make_workspace()
        with tarfile.open(target / "workspace.tar.xz", "w:xz") as archive:
            archive.add(".", filter=_kept)
