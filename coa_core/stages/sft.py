"""Distils the kept trajectories into the student."""

import logging
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from coa_core.data.overlap import Question, conversation_marks, turns_of
from coa_core.data.tables import StoredTasks, count_rows, load_tasks, read_parts
from coa_core.rollouts.agent import Agent, format_of
from coa_core.rollouts.conversation import Conversation
from coa_core.rollouts.episode import Episode
from coa_core.rollouts.formats import replay
from coa_core.rollouts.settings import AgentPrompt, AgentSettings
from coa_core.rollouts.tags import CONTEXT, Block, without_closing_review
from coa_core.rollouts.toolbox import specs_of
from coa_core.runtime import paths
from coa_core.runtime.checkpoints import Checkpoint, record_training, write_checkpoints
from coa_core.runtime.params import GradedParams, Sampled
from coa_core.runtime.run import StageRun
from coa_core.system.errors import UserError
from coa_core.system.progress import progress
from coa_core.system.settings import Settings
from coa_core.training.episode_store import EpisodeStore, StoredEpisode
from coa_core.training.learner.settings import LearnerSettings
from coa_core.training.settings import DevTasks, PolicySettings, Share
from coa_core.types import Tokens, derive_seed

if TYPE_CHECKING:
    from coa_core.training.learner.learner import Learner
    from coa_core.training.validation import Validation

log = logging.getLogger(__name__)
Stratum = tuple[str, str]  # domain and difficulty
Course = tuple[list[Any], list[Any], dict[str, int]]  # batches, closing ones, and what went in
_KEPT = paths.table("filter", "kept")


class SftPeer(Settings):
    student: str | None = None
    """This peer starts from this model. The default is `student`."""
    share: tuple[Share, Share] = (0.0, 1.0)
    """Tasks are put in a seeded order from 0 to 1, and this peer learns from this stretch of it."""

    @model_validator(mode="after")
    def _has_tasks(self) -> Self:
        if self.share[0] >= self.share[1]:
            raise ValueError("share is a start and a larger end, such as [0, 0.5]")
        return self


class Sft(Sampled):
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
    closing_review: bool = True
    """With `false`, the student does not learn the reflection, suggested answer and double check
    that come just before the answer. That saves tokens where the teacher's never vary."""
    plans: bool = True
    """With `false`, the student does not learn the teacher's plans, which saves tokens."""
    peers: dict[Annotated[str, Field(pattern=r"^\w+$")], SftPeer] = {}
    """Further students for CoMAS, each with its own seed. `comas.agents` names one `sft:NAME`."""
    validation: DevTasks | None = DevTasks()
    """The student is scored on dev before training and after each epoch, and the weights that did
    best are handed on. With `null` the last weights are, even if they are worse."""
    learner: LearnerSettings = LearnerSettings(learning_rate=2e-4)
    """These settings say how the student's weights are updated."""


class Params(GradedParams):
    student: str = Field(min_length=1)
    agent: AgentSettings
    sft: Sft

    def idle_keys(self) -> set[str]:
        return set() if self.sft.enabled else self.keys_but("student", "sft")


async def run(params: Params, tracker: StageRun) -> dict[str, Any]:
    settings = params.sft
    if not settings.enabled or not count_rows(_KEPT):
        why = "no trajectory survived the filters" if settings.enabled else "switched off"
        write_checkpoints(tracker, [Checkpoint.of(params.student).handed_on(why)])
        return {"updates": 0}

    from coa_core.runtime.training_steps import resumable_steps
    from coa_core.training.learner.learner import Learner
    from coa_core.training.validation import NO_GAIN

    root, learners, courses = paths.ARTIFACTS / "sft", list[Learner](), list[Course]()
    students = {root / "model": SftPeer()} | {
        root / "peers" / n: p for n, p in settings.peers.items()
    }
    with EpisodeStore(paths.STATE) as store:
        for folder, peer in students.items():
            seed = derive_seed(params.seed, "sft", *[folder.name] * bool(learners))
            source = peer.student or params.student
            learner = Learner.load(source, settings.learner, params.hardware, seed, beside=learners)
            courses.append(_batches(params, peer, learner.tokenizer, store, seed))
            learners.append(learner)
        steps = max(len(batches) + len(closing) for batches, closing, _ in courses)
        epoch, by_folder = (
            len(courses[0][0]) // settings.epochs,
            dict(zip(students, learners, strict=True)),
        )
        async with _validations(params, tracker, by_folder, steps) as checks:
            parts: Any = {f"validation{n}": check for n, check in enumerate(checks)}
            with resumable_steps(tracker, learners, steps, "loss", **parts) as record:
                done = len(tracker.curve)
                updates = _updates(settings, learners, courses, done)
                if checks:
                    updates = _published(updates, checks, epoch, done)
                for check in checks:
                    updates = check.along(updates, epoch, done)
                async for metrics in updates:
                    record(metrics)
            for folder, learner in by_folder.items():
                learner.save(folder)
            checked = [check.restore_best() for check in checks] or [{}] * len(learners)
    made = []
    for found, (folder, peer) in zip(checked, students.items(), strict=True):
        start = Checkpoint.of(peer.student or params.student)
        if found.get("best_step") == 0:
            made.append(start.trained(folder, start.settings(params.agent)).handed_on(NO_GAIN))
        else:
            made.append(Checkpoint(start.source, distilled=True).trained(folder, params.agent))
        record_training(folder, start.source, _questions())
    write_checkpoints(tracker, made)
    counts, *of_peers = (course[2] | found for course, found in zip(courses, checked, strict=True))
    return {
        "updates": steps,
        **counts,
        "mean_loss": tracker.total("loss") / steps,
        "tokens": tracker.total("tokens"),
        "computed_tokens": tracker.total("computed_tokens"),
    } | ({"peers": dict(zip(settings.peers, of_peers, strict=True))} if of_peers else {})


def _questions() -> Iterator[Question]:
    """Yields what was trained on. Only the split knows a task's database or state."""
    tasks = {task.id: Question.of(task.problem) for task in StoredTasks(paths.split("sft"))}
    for row in _rows(_KEPT):
        id_, blocks = row.get("id", ""), (Block(**block) for block in row["blocks"])
        yield from [tasks[id_]] if id_ in tasks else turns_of(id_, row["question"], blocks)
        if row.get("conversation"):
            marks = conversation_marks(Conversation.of(row["conversation"]))
            yield from (Question(id_, mark) for mark in marks)


async def _updates(
    settings: Sft, learners: Sequence["Learner"], courses: Sequence[Course], done: int
) -> AsyncIterator[dict[str, float]]:
    from coa_core.training.sft import train_sft

    trainings = (train_sft(e, c[0], done, c[1]) for e, c in zip(learners, courses, strict=True))
    for own, *others in zip_longest(*trainings, fillvalue=dict[str, float]()):
        losses = zip(settings.peers, others, strict=True)
        yield own | {f"{name}/loss": each["loss"] for name, each in losses if each}


@asynccontextmanager
async def _validations(
    params: Params, tracker: StageRun, learners: Mapping[Path, "Learner"], steps: int
) -> AsyncIterator[list["Validation"]]:
    """One for each student. With nothing to check, no tool is opened and nothing is sampled."""
    from coa_core.runtime.eval_runner import open_graded
    from coa_core.training.rewards import EpisodeRunner
    from coa_core.training.trainee import Trainee
    from coa_core.training.validation import Validation

    own = params.sft.validation
    if not (dev := load_tasks(paths.split("dev"))[: own.tasks] if own else []):
        yield []
        return
    async with open_graded(params, params.sft.backend, tracker.saved) as (runtime, runner):
        checks: list[Validation] = []
        peers = [SftPeer(), *params.sft.peers.values()]
        for (folder, learner), peer in zip(learners.items(), peers, strict=True):
            trainee = await Trainee.start(
                learner, runtime.host, folder, PolicySettings(steps=steps), on_policy=False
            )
            start = Checkpoint.of(peer.student or params.student)
            agent = partial(Agent, trainee.policy, runtime.tools)
            run = EpisodeRunner(agent(params.agent, True), runner.grader)
            first = EpisodeRunner(
                agent(start.settings(params.agent), start.distilled), runner.grader
            )
            prefix, share = f"{folder.name}/" * bool(checks), params.max_outage_share
            checks.append(Validation(trainee, run, dev, share, tracker.saved, prefix, first))
        yield checks


async def _published(
    updates: AsyncIterator[dict[str, float]], checks: Sequence["Validation"], every: int, done: int
) -> AsyncIterator[dict[str, float]]:
    """The samplers sleep during the updates, and get the weights only when a check is due."""
    trainees = [check.trainee for check in checks]
    await trainees[0].host.sleep()
    async for metrics in updates:
        if is_due := (done := done + 1) % every == 0 or done == trainees[0].settings.steps:
            await trainees[0].host.wake()
            for trainee in trainees:
                await trainee.publish()
        yield metrics
        if is_due:
            await trainees[0].host.sleep()
    await trainees[0].host.wake()


def _batches(
    params: Params, peer: SftPeer, tokenizer: Any, store: EpisodeStore, seed: int
) -> Course:
    from coa_core.models.rendering import Renderer
    from coa_core.training.sft import Example, balanced_batches, sft_batches

    def takes(id_: str) -> bool:
        return peer.share[0] <= derive_seed(params.seed, "share", id_) / 2**31 < peer.share[1]

    settings, codec = params.sft, Renderer(tokenizer)
    runs, too_long = stored_runs(_KEPT, store, codec, settings, params.agent, takes)
    kinds: dict[Stratum, list[Example]] = {}
    for kind, example in runs:
        kinds.setdefault(kind, []).append(example)
    size = settings.batch_size
    examples = [example for _, example in runs]
    batches = sft_batches(examples, settings.epochs, size, seed, [e.context for e in examples])
    closing = balanced_batches(kinds.values(), settings.balanced_runs, size, seed)
    return batches, closing, {"rows": len(runs), "too_long": too_long}


def _rows(path: Path) -> Iterator[dict[str, Any]]:
    for part in read_parts(path):
        yield from part.iter_rows(named=True, buffer_size=16)


def stored_runs(
    kept: Path,
    store: EpisodeStore,
    codec: Tokens,
    settings: Sft,
    agent: AgentPrompt,
    takes: Callable[[str], bool] = lambda id_: True,
) -> tuple[list[tuple[Stratum, StoredEpisode]], int]:
    """Each row as often as its weight. One that is too long is dropped and counted, never cut."""
    runs, too_long, most = [], 0, settings.max_tokens
    with progress("tokenising", count_rows(kept)) as bar:
        for row in (row for row in _rows(kept) if takes(row.get("id", ""))):
            episode, context = _episode(row, codec, settings, agent)
            if len(episode.tokens) > most:
                too_long += 1
            else:
                episode = episode if settings.mask_observations else episode.unmasked()
                stored = store.add(episode, context)
                runs += [((row["domain"], row["difficulty"]), stored)] * row["weight"]
            bar.update()
    if not runs and not too_long:
        raise UserError("A peer's share holds no trajectory. Widen it in sft.peers.")
    if not runs:
        raise UserError(f"Every trajectory is over {most} tokens. Raise sft.max_tokens.")
    if too_long:
        log.warning("%d trajectories are longer than sft.max_tokens, and are left out.", too_long)
    return runs, too_long


def _episode(
    row: Mapping[str, Any], codec: Tokens, settings: Sft, agent: AgentPrompt
) -> tuple[Episode, str]:
    """The run in tokens, and the context that stands before its question."""
    if row.get("conversation"):
        episode, _ = Conversation.of(row["conversation"]).episode(codec, specs_of(row), agent)
        del episode.tokens[episode.written[-1] + 1 :]
        return episode, ""
    own = agent.model_copy(update={"system": row.get("system") or agent.system})
    blocks = [Block(**block) for block in row["blocks"]]
    taught = blocks if settings.closing_review else without_closing_review(blocks)
    taught = [block for block in taught if settings.plans or block.tag != "plan"]
    episode = replay(format_of(codec, specs_of(row), own), row["question"], taught)
    return episode, blocks[0].text if blocks[0].tag == CONTEXT else ""
