"""No stage hands on a model that is worse on dev than the one it got."""

import json
import shutil
from contextlib import chdir
from dataclasses import replace

import polars as pl
import pytest

from coa_core.commands.achieved import achieved
from coa_core.data.tables import load_tasks, read_table, write_table, write_tasks
from coa_core.runtime.checkpoints import find_checkpoint
from tests.runtime.test_crashes import kill
from tests.tiny_pipeline import outputs, run_here, weights
from tests.workspace import edit, metrics

pytestmark = pytest.mark.slow


@pytest.fixture
def copy(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "copy")


def ask_for_ab(folder):
    """Every question has the answer that every kept run gives, which the tiny model can learn."""
    for path in (folder / f"artifacts/prepare/{name}.parquet" for name in ("dev", "rl")):
        tasks = enumerate(load_tasks(path))
        write_tasks(
            [replace(t, question=f"q{n}", answers=("ab",), kind="text") for n, t in tasks], path
        )
    for stage in ("sft", "rl"):  # as DVC would
        shutil.rmtree(folder / "artifacts" / stage)
    kept = read_table(path := folder / "artifacts/filter/kept.parquet")
    write_table(
        kept.with_columns(blocks=kept["blocks"].gather([0] * 5), tools=pl.lit(["wiki_search"])),
        path,
    )
    learner = {"learning_rate": 0.02, "lora_rank": None}
    edit(folder, {"sft": {"epochs": 7, "batch_size": 2, "learner": learner}, "rl.learner": learner})


def handed_on(folder, stage):
    return json.loads((folder / "artifacts" / stage / "models.json").read_text())["models"][0]


def test_sft_keeps_its_first_best_epoch_and_rl_that_does_harm_is_undone(copy, tmp_path):
    ask_for_ab(copy)
    broken = shutil.copytree(copy, tmp_path / "broken")
    run_here(copy, "sft")
    sft = metrics(copy, "sft")
    assert (sft["dev_at_start"], sft["dev_accuracy"]) == (0, 1) and 0 < sft["best_step"] < 18
    assert "2 dev tasks are too few" in achieved("sft", sft)
    kill(broken, "sft", sft["best_step"] + 4)
    run_here(broken, "sft")
    assert outputs(broken, "sft") == outputs(copy, "sft")

    harm = {"rl.validation": {}, "rl.temperature": 3, "rl.learner.learning_rate": 0.5}
    edit(copy, harm | {"rl.kl_weight": 0, "comas.enabled": False})
    for stage in ("rl", "comas"):
        run_here(copy, stage)
    said = achieved("rl", metrics(copy, "rl"))
    assert metrics(copy, "rl")["dev_gain"]["difference"] == -1
    assert "the starting weights are handed on" in said
    with chdir(copy):
        assert find_checkpoint(None, "").digest == handed_on(copy, "sft")["digest"]


def test_a_tie_keeps_the_weights_that_a_stage_got(copy):
    edit(copy, {"sft.validation": {}, "rl.validation": {"every": 1}})
    for stage in ("sft", "rl"):
        run_here(copy, stage)
        assert metrics(copy, stage)["updates"] and metrics(copy, stage)["best_step"] == 0
        added = [w for name, w in weights(copy, stage).items() if "lora_B" in name]
        assert added and not any(w.any() for w in added)
        assert not handed_on(copy, stage)["distilled"]
        assert "no checkpoint was better on dev" in handed_on(copy, stage)["note"]


def test_with_no_dev_tasks_the_stage_says_that_it_checked_nothing(copy):
    write_tasks([], copy / "artifacts/prepare/dev.parquet")
    edit(copy, {"sft.validation": {}, "rl.validation": {}})
    for stage in ("sft", "rl"):
        run_here(copy, stage)
        assert "nothing was checked on dev" in achieved(stage, metrics(copy, stage))
