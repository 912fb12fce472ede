"""One pass over the quickstart's kept trajectories, two an update."""

import subprocess
import sys
from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any

from benchmarks.peak import flop
from benchmarks.work import LORA_RANK, Setup, Stopwatch
from coa_core.models.loading import load_tokenizer
from coa_core.models.rendering import Renderer
from coa_core.rollouts.episode import Episode
from coa_core.training.learner.learner import Learner
from coa_core.training.learner.settings import LearnerSettings
from coa_core.training.sft import sft_batches, train_sft

BATCH, RATE = 2, 1e-3


def sides(setup: Setup) -> dict[str, Callable[[Setup], list[float]]]:
    """One row at a time spares TRL all padding; two at a time has larger products."""
    return {"ours": ours} | {f"TRL SFT, micro-batch {size}": partial(trl, size) for size in (1, 2)}


def episodes(setup: Setup) -> list[Episode]:
    if setup.is_random:  # it has no real tokenizer: rows of a like shape
        return [
            Episode([*range(1, 33), *range(100 * row, 100 * row + length)], 64, written)
            for row, length in enumerate(range(120, 280, 2), 1)
            if (written := list(range(64, length, 2)))
        ]
    from coa_core.rollouts.settings import AgentPrompt
    from coa_core.runtime import paths
    from coa_core.stages.sft import Sft, stored_runs
    from coa_core.training.episode_store import EpisodeStore

    if not (kept := paths.table("filter", "kept")).exists():
        command = [sys.executable, "-m", "coa_core", "stage"]
        for stage in ("synthesize", "prepare", "generate", "filter"):
            subprocess.run([*command, stage], check=True, stdout=sys.stderr)
    with EpisodeStore(setup.scratch) as store:
        codec = Renderer(load_tokenizer(setup.model))
        runs, _ = stored_runs(kept, store, codec, Sft(), AgentPrompt())
        return [read() for _, read in runs]


def work(setup: Setup) -> float:
    rows = episodes(setup)
    read, scored = sum(row.written[-1] for row in rows), sum(len(row.written) for row in rows)
    return 2 * flop(setup.model, read, scored)


def ours(setup: Setup) -> list[float]:
    watch, examples = Stopwatch(), [partial(copy, row) for row in episodes(setup)]
    learner = Learner.load(setup.model, LearnerSettings(RATE, LORA_RANK), setup.hardware, 0)
    for repeat in range(setup.repeats):
        with watch.lap():
            list(train_sft(learner, sft_batches(examples, 1, BATCH, repeat)))
    return watch.laps


def trl(micro_batch: int, setup: Setup) -> list[float]:
    from datasets import Dataset
    from transformers import TrainerCallback
    from trl import SFTConfig, SFTTrainer

    from benchmarks.trl_peer import arguments, lora

    watch = Stopwatch()

    class Timing(TrainerCallback):
        def on_epoch_begin(self, *_: Any, **__: Any) -> None:
            watch.start()

        def on_epoch_end(self, *_: Any, **__: Any) -> None:
            watch.stop()

    rows = [
        {
            "input_ids": row.tokens,
            "labels": [token if at in row.written else -100 for at, token in enumerate(row.tokens)],
        }
        for row in episodes(setup)
    ]
    config = SFTConfig(
        **arguments(setup),
        learning_rate=RATE,
        num_train_epochs=setup.repeats,
        per_device_train_batch_size=micro_batch,
        gradient_accumulation_steps=BATCH // micro_batch,
        dataset_kwargs={"skip_prepare_dataset": True},
    )
    data = Dataset.from_list(rows)
    SFTTrainer(
        setup.model, config, train_dataset=data, callbacks=[Timing()], peft_config=lora()
    ).train()
    return watch.laps
