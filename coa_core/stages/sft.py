"""Distils the kept trajectories into the student."""

import logging
import random
from typing import Annotated, Any

import polars as pl
from pydantic import Field, NonNegativeInt, PositiveInt

from coa_core.comas.review import review_examples
from coa_core.data.tables import read_table
from coa_core.models.settings import Hardware
from coa_core.rollouts.agent_prompts import agent_messages
from coa_core.rollouts.episode import Episode
from coa_core.rollouts.tags import Block
from coa_core.runtime import paths
from coa_core.runtime.checkpoints import Checkpoint, write_checkpoints
from coa_core.runtime.run import Run
from coa_core.system.errors import UserError
from coa_core.system.settings import Settings
from coa_core.training.learner.settings import LearnerSettings
from coa_core.types import Tokens, derive_seed

log = logging.getLogger(__name__)
Kind = tuple[str, str]  # domain and difficulty


class Sft(Settings):
    enabled: bool = True
    """With `false`, the stage hands on the student without training it."""
    epochs: PositiveInt = 2
    """The number of passes over the runs that the filters kept."""
    batch_size: PositiveInt = 16
    """The number of runs in one update."""
    balanced_runs: NonNegativeInt = 0
    """Above 0, training ends with a pass over this many runs of each domain and difficulty."""
    max_tokens: PositiveInt = 4096
    """A run with more tokens than this is dropped and counted."""
    mask_observations: bool = True
    """Keeps tool output out of the loss. With `false`, the student learns to predict it too."""
    teach_judge: bool = False
    """Also teaches CoMAS's evaluator and scorer, from the teacher's graded runs."""
    judge_runs: Annotated[int, Field(ge=2)] | None = None
    """The evaluator and scorer are taught from at most this many runs, half of them wrong."""
    learner: LearnerSettings = LearnerSettings(learning_rate=2e-4)
    """These settings say how the student's weights are updated."""


class Params(Settings):
    seed: int
    hardware: Hardware
    student: str = Field(min_length=1)
    sft: Sft


async def run(params: Params, tracker: Run) -> dict[str, Any]:
    settings, kept = params.sft, read_table(paths.table("filter", "kept"))
    if not settings.enabled or kept.is_empty():
        why = "no trajectory survived the filters" if settings.enabled else "switched off"
        write_checkpoints(tracker, [Checkpoint(params.student, distilled=False).handed_on(why)])
        return {"updates": 0}

    from coa_core.models.rendering import Renderer
    from coa_core.runtime.resume import resumable_steps
    from coa_core.training.learner.learner import Learner
    from coa_core.training.sft import balanced_batches, sft_batches, train_sft

    seed = derive_seed(params.seed, "sft")
    learner = Learner.load(params.student, settings.learner, params.hardware, seed)
    codec = Renderer(learner.tokenizer)
    episodes, too_long = episodes_of(kept, codec, settings.max_tokens)
    runs = [(kind, [e if settings.mask_observations else e.unmasked()]) for kind, e in episodes]
    judging = judge_examples(kept, codec, settings, seed) if settings.teach_judge else []
    taught = [*runs, *((None, each) for each in judging)]
    kinds: dict[Kind | None, list[list[Episode]]] = {}
    for kind, example in taught:
        kinds.setdefault(kind, []).append(example)
    size = settings.batch_size
    batches = sft_batches([example for _, example in taught], settings.epochs, size, seed)
    closing = balanced_batches(kinds.values(), settings.balanced_runs, size, seed)
    steps = len(batches) + len(closing)
    with resumable_steps(tracker, [learner], steps, "loss") as record:
        for metrics in train_sft(learner, batches, len(tracker.curve), closing):
            record(metrics)
    folder = paths.ARTIFACTS / "sft" / "model"
    learner.save(folder)
    write_checkpoints(tracker, [Checkpoint(params.student, distilled=True).trained(folder)])
    return {
        "updates": steps,
        "rows": len(episodes),
        "judge_runs": len(judging),
        "too_long": too_long,
        "mean_loss": tracker.total("loss") / steps,
        "tokens": tracker.total("tokens"),
        "computed_tokens": tracker.total("computed_tokens"),
    }


def episodes_of(
    kept: pl.DataFrame, codec: Tokens, max_tokens: int
) -> tuple[list[tuple[Kind, Episode]], int]:
    """Each row as often as its weight. One that is too long is dropped and counted, never cut."""
    episodes, too_long = [], 0
    for row in kept.iter_rows(named=True):
        messages = agent_messages(row["question"], row["tools"], shown=None)
        episode = Episode.replay(codec, messages, [Block(**block) for block in row["blocks"]])
        if len(episode.tokens) > max_tokens:
            too_long += 1
        else:
            episodes += [((row["domain"], row["difficulty"]), episode)] * row["weight"]
    if not episodes:
        raise UserError(f"Every trajectory is over {max_tokens} tokens. Raise sft.max_tokens.")
    if too_long:
        log.warning("%d trajectories are longer than sft.max_tokens, and are left out.", too_long)
    return episodes, too_long


def judge_examples(
    kept: pl.DataFrame, codec: Tokens, settings: Sft, seed: int
) -> list[list[Episode]]:
    """CoMAS's evaluator and scorer, from as many of the teacher's right runs as wrong ones."""
    dropped = read_table(paths.table("filter", "dropped"))
    failed = dropped.filter(pl.col("outcome").is_in(["wrong", "truncated"]))
    right = kept.filter(outcome="right")["question", "blocks"].rows()
    wrong = list({repr(run): run for run in failed["question", "blocks"].rows()}.values())
    half = min(len(right), len(wrong), (settings.judge_runs or 2 * len(right)) // 2)
    if not half:
        log.warning("The judge is not taught: that needs both right and wrong runs of the teacher.")
    chance, made = random.Random(derive_seed(seed, "judge")), []
    for runs, is_right in ((right, True), (wrong, False)):
        for number, (question, blocks) in enumerate(chance.sample(runs, half)):
            steps = [Block(**block) for block in blocks]
            made.append(review_examples(codec, question, steps, is_right, misled=number % 2 == 1))
    return [each for each in made if max(len(e.tokens) for e in each) <= settings.max_tokens]
