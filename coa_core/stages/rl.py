"""Improves the student on verifiable rewards, with live tools."""

from typing import Any

from coa_core.data.stored_tasks import load_tasks
from coa_core.programs.agent import Agent, AgentSettings
from coa_core.rollouts.outages import OutageWatch
from coa_core.stages.shared import paths
from coa_core.stages.shared.checkpoints import read_checkpoints, write_checkpoints
from coa_core.stages.shared.params import GradedParams, Sampled
from coa_core.stages.shared.tracking import Run
from coa_core.training.learner.settings import LearnerSettings
from coa_core.training.settings import DapoSettings
from coa_core.types import derive_seed


class Rl(DapoSettings, Sampled):
    enabled: bool = True
    learner: LearnerSettings


class Params(GradedParams):
    agent: AgentSettings
    rl: Rl


async def run(params: Params, tracker: Run) -> dict[str, Any]:
    settings, (start,) = params.rl, read_checkpoints("sft")
    if not settings.enabled:
        write_checkpoints(tracker, [start.handed_on("switched off")])
        return {"updates": 0}

    from coa_core.stages.shared.course import course
    from coa_core.stages.shared.graded import open_graded
    from coa_core.training.learner.learner import Learner
    from coa_core.training.rl import Dapo
    from coa_core.training.trainee import Trainee

    tasks, folder = load_tasks(paths.split("rl")), paths.ARTIFACTS / "rl" / "model"
    outages = OutageWatch(params.max_outage_share)
    async with open_graded(params, settings.backend, tracker.saved) as (runtime, examiner):
        seed = derive_seed(params.seed, "rl")
        learner = Learner.load(start.source, settings.learner, params.hardware, seed)
        trainee = await Trainee.start(
            learner, runtime.host, folder, settings.temperature, settings.kl_weight > 0
        )
        agent = Agent(trainee.policy, runtime.tools, params.agent, start.distilled)
        dapo = Dapo(trainee, agent, examiner.grader, outages, settings)
        with course(tracker, [learner], settings.steps, "reward") as record:
            if tracker.curve:
                await trainee.publish()
            async for metrics in dapo.train(tasks, params.seed, tracker.curve):
                record(metrics)
    outages.check()
    result = start.trained(folder)
    if not tracker.total("updates"):
        result = result.handed_on("every group had equal rewards, so there was nothing to learn")
    write_checkpoints(tracker, [result])
    totals = ("updates", "episodes", "informative_groups", "tokens", "computed_tokens")
    return {name: tracker.total(name) for name in totals} | {
        "mean_reward": tracker.total("reward") / settings.steps,
        "outages": outages.lost,
    }
