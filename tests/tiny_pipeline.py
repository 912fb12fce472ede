"""A workspace whose models are tiny and random, so that a stage takes a second or two."""

import asyncio
import os
import signal
from contextlib import chdir
from pathlib import Path

import polars as pl
from safetensors.torch import load_file

from coa_core.commands.stage import settings as write_settings
from coa_core.commands.workspace import init
from coa_core.data.tables import write_table
from coa_core.evaluation.journal import RowStore
from coa_core.models.host import Host
from coa_core.params import read_params, stage_module
from coa_core.runtime import paths
from coa_core.runtime.fingerprint import Fingerprint
from coa_core.runtime.resume import resume_folder
from coa_core.runtime.run import StageRun
from coa_core.system.processes import all_gather, rank
from tests.workspace import edit

CHANGES = {
    "data.splits": {"test": 3, "dev": 2, "sft": 6, "rl": 4, "comas": 3},
    "teacher.max_tokens": 8,
    "tools.python": False,
    "agent.max_tokens": 64,
    "sampler.rows_per_checkpoint": 2,
    "run": {"checkpoint_seconds": 0, "traces": 2},
    "filter.allow_empty": True,
    "sft.epochs": 2,
    "sft.batch_size": 2,
    "rl.reward": "tests.rewards:arbitrary",
    "rl.steps": 3,
    "rl.tasks_per_step": 3,
    "rl.sampling_rounds": 2,
    "rl.kl_weight": 0.01,
    "comas.steps": 2,
    "comas.validation": {"every": 1},
    "comas.agents": 2,
    "comas.reward": "peer",
    "comas.discussions": 1,
    "comas.mini_batches": 1,
    "comas.normalise_by": "agent",
    "comas.discussion": {"rounds": 2, "history": 1},
    "comas.questions_per_step": 1,
    "comas.discussion.max_tokens": 4,
    "comas.discussion.evaluations": 2,
    "evaluate.plain_tokens": 16,
    "xmas_design.questions": 3,
    "xmas_design.max_votes": 2,
}


def make_workspace(folder, model, changes=()):
    init(folder, "smoke")
    models = {"student": model, "teacher.model": model, "xmas.pool": {"m": model}}
    edit(folder, CHANGES | models | {"xmas.helpers": ["m"]} | dict(changes))
    with chdir(folder):
        write_settings()
    return folder


def write_kept(folder):
    """In place of `filter`, which would keep nothing of a random teacher."""
    rows = [
        {"question": f"q{n}", "tools": ["code"], "weight": 1, "outcome": "right"}
        | {"id": str(n), "domain": "lookup", "difficulty": str(n // 4)}
        | {"blocks": [{"tag": "answer", "text": "ab" * (n + 1) ** 2}]}
        for n in range(5)
    ]
    write_table(pl.DataFrame(rows), folder / paths.table("filter", "kept"))
    wrong = pl.DataFrame(rows[:2]).with_columns(
        outcome=pl.lit("wrong"), reason=pl.lit("wrong answer")
    )
    write_table(wrong, folder / paths.table("filter", "dropped"))


def run_here(folder, stage, killed_after=None):
    """A stage without its courier. `killed_after` counts the steps or parts that it computes."""
    computed = []

    def count():
        if len(computed) == killed_after:
            os.kill(os.getpid(), signal.SIGKILL)
        computed.append(1)

    if killed_after is not None:  # so this is a process of its own
        step, part = StageRun.step, Host.forget
        StageRun.step = lambda *args: count() or step(*args)
        Host.forget = lambda *args: count() or part(*args)
        if stage in ("generate", "evaluate"):  # which have no parts, and keep each row
            put = RowStore.put
            RowStore.put = lambda *args: put(*args) or count()
    with chdir(folder):
        params = read_params()
        saved = None if rank() else resume_folder(stage, Fingerprint.of(params[stage]))
        run = StageRun(stage, params["run"], all_gather(saved)[0])
        (paths.ARTIFACTS / stage).mkdir(parents=True, exist_ok=True)
        metrics = asyncio.run(stage_module(stage).run(params[stage], run))
        if os.environ.get("RANK", "0") == "0":
            run.finish(metrics)


def outputs(folder, stage):
    files = [*(folder / "artifacts" / stage).rglob("*"), folder / "metrics" / f"{stage}.json"]
    return {file.relative_to(folder): file.read_bytes() for file in filter(Path.is_file, files)}


def weights(folder, stage):
    root = folder / "artifacts" / stage
    return {
        f"{file.parent.name}/{name}": tensor
        for file in root.rglob("*.safetensors")
        for name, tensor in load_file(file).items()
    }
