"""Several agents improve each other. They learn from questions without answers, and are checked on
dev, so that none leaves worse than it came."""

import logging
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from coa_core.comas.peers import ComasParams, DevScores, Peer
from coa_core.data.overlap import Question
from coa_core.data.tables import count_rows, load_problems, load_tasks
from coa_core.rollouts.agent import Agent
from coa_core.rollouts.outages import OutageWatch
from coa_core.runtime import paths
from coa_core.runtime.checkpoints import (
    Checkpoint,
    read_checkpoints,
    record_training,
    write_checkpoints,
)
from coa_core.runtime.run import StageRun
from coa_core.system.errors import UserError
from coa_core.system.processes import rank
from coa_core.types import Problem, derive_seed

if TYPE_CHECKING:
    from coa_core.comas.loop import ComasLoop
    from coa_core.models.host import Host
    from coa_core.training.trainee import Trainee
    from coa_core.training.validation import Validation

log = logging.getLogger(__name__)
ALIKE = (
    "All CoMAS agents have one base model, so they share their mistakes and are unlikely to gain. "
    "Add another model to comas.agents, such as {model: teacher}."
)


class Params(ComasParams):
    """Declared here, since a stage's fingerprint holds the code of the module of its `Params`."""


async def run(params: Params, tracker: StageRun) -> dict[str, Any]:
    settings, last = params.comas, read_checkpoints("rl")[0]
    if not settings.enabled or (last.distilled and not count_rows(paths.split("comas"))):
        why = "there are no questions for it" if settings.enabled else "switched off"
        write_checkpoints(tracker, [last.handed_on(why)])
        return {"updates": 0}
    if not (problems := load_problems(paths.split("comas"))):
        raise UserError(
            "comas has no questions. Raise data.splits.comas, or set comas.enabled to false."
        )

    from coa_core.comas.collapse import CollapseWatch
    from coa_core.comas.discussion_setup import DiscussionSetup, say_audit
    from coa_core.comas.frozen import frozen_rounds
    from coa_core.comas.loop import ComasLoop, visits_to
    from coa_core.runtime.eval_runner import open_graded
    from coa_core.training.rewards import EpisodeRunner
    from coa_core.training.validation import Validation

    outages = OutageWatch(params.max_outage_share)
    starts, bases = [peer.start for peer in settings.learners], params.bases
    if len(set(bases)) == 1 and settings.reward != "gold" and rank() == 0:
        log.warning(ALIKE)
    names = [f"agent{number}" for number in range(len(starts))]
    folders = [paths.ARTIFACTS / "comas" / name for name in names]
    dev = load_tasks(paths.split("dev"))
    async with open_graded(params, settings.backend, tracker.saved) as (runtime, runner):
        audited = dev[: settings.audit_tasks]
        visits = islice(
            visits_to(problems, params.seed), settings.steps * settings.questions_per_step
        )
        asked = [*(problem for problem, _ in visits), *(task.problem for task in audited)]
        keys = runtime.agreement(runner.grader)
        frozen = await frozen_rounds(params, runtime, keys, asked)
        trainees = await _trainees(params, runtime.host, folders)
        agents = [
            Agent(trainee.policy, runtime.tools, start.settings(params.agent), start.distilled)
            for trainee, start in zip(trainees, starts, strict=True)
        ]
        setup = DiscussionSetup(agents, frozen, bases, settings, runner, keys)
        if audited:
            solutions = await runner.journal.part(
                "audit", partial(setup.audit, audited, params.seed)
            )
            tracker.table("audit", solutions)
            say_audit(solutions)
            runtime.host.forget()
        reward, watch = setup.rewarder(outages), CollapseWatch(settings.reward == "gold")
        loop = ComasLoop(trainees, setup.discussion, reward, outages, settings, watch)
        checked = dev[: settings.validation.tasks] if settings.validation else []
        checks = {
            name: Validation(
                trainee,
                EpisodeRunner(agent, runner.grader),
                checked,
                params.max_outage_share,
                tracker.saved,
                prefix=f"{name}/",
            )
            for name, trainee, agent in zip(names, trainees, agents, strict=True)
            if checked
        }
        collapsed = await _train(loop, problems, checks, params, tracker)
        for trainee in trainees:
            trainee.learner.save(trainee.folder)
        kept = {name: check.restore_best() for name, check in checks.items()}
    outages.check()
    results = []
    for start, folder in zip(starts, folders, strict=True):
        results.append(start.trained(folder, start.settings(params.agent)))
        record_training(folder, start.source, map(Question.of, problems))
    write_checkpoints(tracker, _after_checks(results, starts, kept) if kept else results)
    updates = {name: tracker.total(f"{name}/updates") for name in names}
    return {
        "updates": sum(updates.values()),
        "updates_by_agent": updates,
        "steps": len(tracker.curve),
        "reward": settings.reward,
        "mean_solver_reward": tracker.total("reward/solver") / len(tracker.curve),
        "unreadable_share": tracker.total("score/unreadable") / len(tracker.curve),
        "base_models": len(set(bases)),
        "left_out_share": tracker.total("left_out") / max(tracker.total("solutions"), 1),
        "collapse": collapsed,
        "outages": outages.lost,
        "dev": kept,
    }


async def _train(
    loop: "ComasLoop",
    problems: Sequence[Problem],
    checks: Mapping[str, "Validation"],
    params: Params,
    tracker: StageRun,
) -> str | None:
    """Goes on from the last checkpoint. If training collapsed, it returns the reason."""
    from coa_core.runtime.training_steps import resumable_steps

    settings, learners = params.comas, [trainee.learner for trainee in loop.trainees]
    every = settings.validation.every if settings.validation else 0
    fault = partial(_fault, loop, list(checks.values()))
    parts: Any = {"outages": loop.outages, "watch": loop.watch, **checks}
    with resumable_steps(tracker, learners, settings.steps, "reward/solver", **parts) as record:
        done = len(tracker.curve)
        for trainee in loop.trainees if done else ():
            await trainee.publish()
        steps = loop.train(problems, params.seed, done)
        steps = _until(lambda: settings.stop_on_collapse and fault(), steps)
        for check in checks.values():
            steps = check.along(steps, every, done)
        async for metrics in steps:
            record(metrics)
    if reason := fault():
        log.warning("CoMAS collapsed by step %d: %s.", len(tracker.curve), reason)
    return reason


def _after_checks(
    results: list[Checkpoint], starts: Sequence[Checkpoint], kept: Mapping[str, Any]
) -> list[Checkpoint]:
    """Stores the scores on dev, and marks the results if no agent kept any trained weights."""
    before = [each["dev_at_start"] for each in kept.values()]
    after = [each["dev_accuracy"] for each in kept.values()]
    if rank() == 0:
        DevScores(before, after, starts[before.index(max(before))]).write()
    from coa_core.training.validation import NO_GAIN

    if any(each["best_step"] for each in kept.values()):
        return results
    return [each.handed_on(NO_GAIN) for each in results]


def _fault(loop: "ComasLoop", checks: Sequence["Validation"]) -> str | None:
    fallen = checks and all(check.has_fallen for check in checks)
    return "every agent is clearly worse on dev" if fallen else loop.watch.collapse


async def _until(
    stop: Callable[[], object], steps: AsyncIterator[dict[str, float]]
) -> AsyncIterator[dict[str, float]]:
    while not stop() and (metrics := await anext(steps, None)) is not None:
        yield metrics


async def _trainees(params: Params, host: "Host", folders: list[Path]) -> list["Trainee"]:
    """Like agents are forks of one learner, and share a KL reference."""
    from coa_core.training.learner.learner import Learner
    from coa_core.training.trainee import Trainee

    settings, seed = params.comas, derive_seed(params.seed, "comas")
    trainees: list[Trainee] = []
    first: dict[Peer, Trainee] = {}
    for peer, folder in zip(settings.learners, folders, strict=True):
        if twin := first.get(peer):
            learner, reference = twin.learner.fork(), twin.reference
        else:
            own, beside = peer.learner(settings.learner), [each.learner for each in trainees]
            learner = Learner.load(peer.start.source, own, params.hardware, seed, beside=beside)
            reference = None
        trainees.append(await Trainee.start(learner, host, folder, settings, reference))
        first.setdefault(peer, trainees[-1])
    return trainees
