"""Several agents improve each other. Its one task file holds questions and no answers."""

import logging
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from coa_core.comas.discussion import Discussion
from coa_core.comas.peers import Comas, Peer
from coa_core.comas.rewards import REVIEWERS, without_answers
from coa_core.data.stored_tasks import load_problems
from coa_core.rollouts.agent import Agent
from coa_core.rollouts.outages import OutageWatch
from coa_core.rollouts.settings import AgentSettings
from coa_core.runtime import paths
from coa_core.runtime.checkpoints import read_checkpoints, write_checkpoints
from coa_core.runtime.params import GradedParams
from coa_core.runtime.run import Run
from coa_core.system.errors import UserError
from coa_core.types import derive_seed

if TYPE_CHECKING:
    from coa_core.models.host import Host
    from coa_core.training.trainee import Trainee

log = logging.getLogger(__name__)


class Params(GradedParams):
    agent: AgentSettings
    comas: Comas


async def run(params: Params, tracker: Run) -> dict[str, Any]:
    settings = params.comas
    if not settings.enabled:
        write_checkpoints(tracker, [read_checkpoints("rl")[0].handed_on("switched off")])
        return {"updates": 0}
    if not (problems := load_problems(paths.split("comas"))):
        raise UserError(
            "comas has no questions. Raise data.splits.comas, or set comas.enabled to false."
        )

    from coa_core.comas.loop import ComasLoop, collapse
    from coa_core.runtime.resources import open_runtime
    from coa_core.runtime.resume import resumable_steps

    outages, starts = OutageWatch(params.max_outage_share), [peer.start for peer in settings.peers]
    folders = [paths.ARTIFACTS / "comas" / f"agent{number}" for number in range(len(starts))]
    async with open_runtime(params, settings.backend) as runtime, AsyncExitStack() as stack:
        reward = without_answers(settings.reward)
        if settings.reward == "gold":
            from coa_core.comas.gold import by_gold

            reward = await stack.enter_async_context(by_gold(runtime, params.judge, outages))
        trainees = await _trainees(params, runtime.host, folders)
        agents = [
            Agent(trainee.policy, runtime.tools, params.agent, start.distilled)
            for trainee, start in zip(trainees, starts, strict=True)
        ]
        reviewers = REVIEWERS[settings.reward]
        discussion = Discussion(agents, settings.discussion, settings.temperature, reviewers)
        loop = ComasLoop(trainees, discussion, reward, outages, settings)
        learners = [trainee.learner for trainee in trainees]
        with resumable_steps(
            tracker, learners, settings.steps, "reward/solver", outages=outages
        ) as record:
            for trainee in trainees if tracker.curve else ():
                await trainee.publish()
            async for metrics in loop.train(problems, params.seed, len(tracker.curve)):
                record(metrics)
                if (fault := collapse(tracker.curve)) and fault != collapse(tracker.curve[:-1]):
                    log.warning("The peer reward has collapsed: %s. It now teaches nothing.", fault)
        for trainee in trainees:
            trainee.learner.save(trainee.folder)
    outages.check()
    write_checkpoints(tracker, [s.trained(f) for s, f in zip(starts, folders, strict=True)])
    updates = {folder.name: tracker.total(f"{folder.name}/updates") for folder in folders}
    return {
        "updates": sum(updates.values()),
        "updates_by_agent": updates,
        "reward": settings.reward,
        "mean_solver_reward": tracker.total("reward/solver") / settings.steps,
        "unreadable_share": tracker.total("score/unreadable") / settings.steps,
        "collapse": collapse(tracker.curve),
        "outages": outages.lost,
    }


async def _trainees(params: Params, host: "Host", folders: list[Path]) -> list["Trainee"]:
    """Like agents are forks of one learner, and share a KL reference."""
    from coa_core.training.learner.learner import Learner
    from coa_core.training.trainee import Trainee

    settings, seed = params.comas, derive_seed(params.seed, "comas")
    trainees: list[Trainee] = []
    first: dict[Peer, Trainee] = {}
    for peer, folder in zip(settings.peers, folders, strict=True):
        if twin := first.get(peer):
            learner, reference = twin.learner.fork(), twin.reference
        else:
            own, beside = peer.learner(settings.learner), [each.learner for each in trainees]
            learner = Learner.load(peer.start.source, own, params.hardware, seed, beside=beside)
            reference = None
        trainees.append(await Trainee.start(learner, host, folder, settings, reference))
        first.setdefault(peer, trainees[-1])
    return trainees
