"""Improves the student on verifiable rewards, with live tools."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import polars as pl
from pydantic import field_validator, model_validator

from coa_core.data.overlap import Question
from coa_core.data.tables import count_rows, load_tasks
from coa_core.evaluation.runner import EvalRunner
from coa_core.evaluation.scoring import outcome_of
from coa_core.models.remote.endpoint import ModelName
from coa_core.rollouts.agent import Agent
from coa_core.rollouts.attempt import attempt_of
from coa_core.rollouts.outages import OutageWatch
from coa_core.rollouts.settings import AgentSettings
from coa_core.runtime import paths
from coa_core.runtime.checkpoints import read_checkpoints, record_training, write_checkpoints
from coa_core.runtime.params import GradedParams, Sampled
from coa_core.runtime.run import StageRun
from coa_core.system.errors import Outage, UserError
from coa_core.system.plugins import check_import_path
from coa_core.system.processes import rank
from coa_core.system.sealed import sealing
from coa_core.training.learner.settings import LearnerSettings
from coa_core.training.rewards import BUILT_IN, EpisodeRunner, RewardedRollout
from coa_core.training.selection import Selection, from_memory, select
from coa_core.training.settings import RlSettings, ValidationSettings
from coa_core.types import Task, derive_seed

if TYPE_CHECKING:
    from coa_core.runtime.resources import Runtime
    from coa_core.training.learner.learner import Learner

_TOTALS = ("updates", "episodes", "informative_groups", "tokens", "computed_tokens")


class Rl(RlSettings, Sampled):
    enabled: bool = True
    """With `false`, the stage hands on the model of `sft` without training it."""
    reward: str = "correct"
    """The reward is `correct`, `f1`, `judge`, `correct_format`, `environment` (the number
    that your environment gives), or your `module:function`."""
    selection: Selection = Selection()
    validation: ValidationSettings | None = ValidationSettings()
    """The policy is scored on dev, and the weights that did best are handed on, those that it
    started from included. With `null` the last weights are, even if they are worse."""
    learner: LearnerSettings = LearnerSettings(learning_rate=1e-5)
    """These settings say how the policy's weights are updated."""

    @field_validator("reward")
    @classmethod
    def _known(cls, name: str) -> str:
        if name not in BUILT_IN and ":" not in name:
            raise ValueError(f"use one of {', '.join(BUILT_IN)}, or an import path module:name")
        return name if name in BUILT_IN else check_import_path(name)


class Params(GradedParams):
    student: ModelName
    """The model that is trained is a Hugging Face name or a folder."""
    agent: AgentSettings
    rl: Rl

    def idle_keys(self) -> set[str]:
        return set() if self.rl.enabled else self.keys_but("rl")

    @model_validator(mode="after")
    def _has_its_judge(self) -> Self:
        if self.rl.reward == "judge" and self.judge is None:
            raise ValueError("rl.reward is judge, and there is none; name a model in `judge`")
        return self


async def run(params: Params, tracker: StageRun) -> dict[str, Any]:
    settings, start = params.rl, read_checkpoints("sft")[0]
    if not settings.enabled or (start.distilled and not count_rows(paths.split("rl"))):
        why = "there are no tasks for it" if settings.enabled else "switched off"
        write_checkpoints(tracker, [start.handed_on(why)])
        return {"updates": 0}

    from coa_core.runtime.eval_runner import open_graded
    from coa_core.runtime.training_steps import resumable_steps
    from coa_core.training.curriculum import Curriculum
    from coa_core.training.estimators import Critic
    from coa_core.training.rl import RlLoop
    from coa_core.training.trainee import Trainee
    from coa_core.training.validation import NO_GAIN, Validation

    if not (tasks := load_tasks(paths.split("rl"))):
        raise UserError(
            "rl has no tasks. Raise data.splits.rl, add a source with `use: train`, or set "
            "rl.enabled to false."
        )
    folder, outages = paths.ARTIFACTS / "rl" / "model", OutageWatch(params.max_outage_share)
    async with open_graded(params, settings.backend, tracker.saved) as (runtime, runner):
        tasks, selections = await _beyond_memory(params, runtime, runner, tasks)
        learners = _learners(params, start.source)
        critic = Critic(learners[1], settings.critic) if learners[1:] else None
        trainee = await Trainee.start(learners[0], runtime.host, folder, settings)
        agent = Agent(trainee.policy, runtime.tools, start.settings(params.agent), start.distilled)
        run_episode = EpisodeRunner(
            agent, runner.grader, settings.reward, settings.overlong_penalty
        )
        if band := settings.selection.with_policy:
            try_ = partial(_passes, run_episode, settings.temperature)
            tasks, table = await select("with_policy", band, try_, tasks, runner, params.seed)
            selections.append(table)
        if selections:
            tracker.table("selection", pl.concat(selections))
        loop = RlLoop(trainee, run_episode, outages, settings, critic, partial(_keep, tracker))
        checks = settings.validation
        dev = load_tasks(paths.split("dev"))[: checks.tasks] if checks else []
        validation = Validation(trainee, run_episode, dev, params.max_outage_share, tracker.saved)
        curriculum = Curriculum(tasks, derive_seed(params.seed, "rl"), settings.focus)
        parts: Any = {"curriculum": curriculum, "outages": outages, "validation": validation}
        with resumable_steps(tracker, learners, settings.steps, "reward", **parts) as record:
            if done := len(tracker.curve):
                await trainee.publish()
            steps = loop.train(curriculum, done)
            if checks and dev:
                steps = validation.along(steps, checks.every, done)
            async for metrics in steps:
                record(metrics)
        trainee.learner.save(folder)
        checked = validation.restore_best() if dev else {}
    outages.check()
    kept = sorted(tracker.saved.glob("shown/*.parquet"))
    if shown := [path for path in kept if int(path.stem) <= settings.steps]:
        tracker.table("episodes", pl.concat(pl.read_parquet(p, glob=False) for p in shown))
    result = start.trained(folder, agent.settings)
    record_training(folder, start.source, (Question.of(t.problem) for t in curriculum.drawn()))
    if not tracker.total("updates"):
        result = result.handed_on("every group had equal rewards, so there was nothing to learn")
    elif checked.get("best_step") == 0:
        result = result.handed_on(NO_GAIN)
    write_checkpoints(tracker, [result])
    return {name: tracker.total(name) for name in _TOTALS} | {
        "tasks": len(tasks),
        "mean_reward": tracker.total("reward") / settings.steps,
        "outages": outages.lost,
        **checked,
    }


def _learners(params: Params, source: str) -> list["Learner"]:
    """The policy, and for PPO its critic."""
    from coa_core.training.learner.learner import Learner

    settings, seed = params.rl, derive_seed(params.seed, "rl")
    policy = Learner.load(source, settings.learner, params.hardware, seed)
    if settings.advantage != "gae":
        return [policy]
    own = replace(settings.learner, learning_rate=settings.critic.learning_rate)
    return [policy, Learner.load(source, own, params.hardware, seed, True, [policy])]


def _keep(tracker: StageRun, step: int, group: Sequence[RewardedRollout]) -> None:
    """Keeps the group for the report's viewer. A step that is done again writes the same file."""
    rows = []
    for each in group:
        pieces = [{"text": t, "trained": own} for t, own in each.rollout.pieces or [("", True)]]
        outcome = outcome_of(attempt_of(each.rollout), each.correct)
        found = {"step": step, "reward": each.reward, "outcome": outcome, "pieces": pieces}
        rows.append(each.task.problem.row | found)
    if rows and rank() == 0:
        with sealing(tracker.saved / "shown" / f"{step:08}.parquet") as file:
            pl.DataFrame(rows).write_parquet(file)


async def _beyond_memory(
    params: Params, runtime: "Runtime", runner: EvalRunner, tasks: list[Task]
) -> tuple[list[Task], list[pl.DataFrame]]:
    """This model has been freed before the policy is loaded."""
    if not (band := params.rl.selection.without_tools):
        return tasks, []
    async with runtime.host.borrowing():
        model = await runtime.chat(band.model or params.student)
        try_ = partial(from_memory, model, runner.grader, band.max_tokens)
        tasks, table = await select("without_tools", band, try_, tasks, runner, params.seed)
    return tasks, [table]


async def _passes(run: EpisodeRunner, temperature: float, task: Task, seed: int) -> bool | Outage:
    result = await run(task, temperature, seed)
    return result if isinstance(result, Outage) else result.correct
