"""Several agents improve each other. Its one task file holds questions and no answers."""

from typing import Annotated, Any

from pydantic import Field

from coa_core.data.stored_tasks import load_problems
from coa_core.programs.agent import Agent, AgentSettings
from coa_core.programs.discussion import Discussion, DiscussionSettings
from coa_core.rollouts.outages import OutageWatch
from coa_core.stages.shared import paths
from coa_core.stages.shared.checkpoints import read_checkpoints, write_checkpoints
from coa_core.stages.shared.params import RuntimeParams, Sampled
from coa_core.stages.shared.tracking import Run
from coa_core.training.learner.settings import LearnerSettings
from coa_core.training.settings import CoevolutionSettings
from coa_core.types import derive_seed


class Comas(CoevolutionSettings, Sampled):
    enabled: bool = True
    agents: Annotated[int, Field(ge=2)] = 4
    discussion: DiscussionSettings = DiscussionSettings()
    learner: LearnerSettings


class Params(RuntimeParams):
    agent: AgentSettings
    comas: Comas


async def run(params: Params, tracker: Run) -> dict[str, Any]:
    settings, (start,) = params.comas, read_checkpoints("rl")
    if not settings.enabled:
        write_checkpoints(tracker, [start.handed_on("switched off")])
        return {"updates": 0}

    from coa_core.stages.shared.course import course
    from coa_core.stages.shared.runtime import open_runtime
    from coa_core.training.comas import Coevolution
    from coa_core.training.learner.learner import Learner
    from coa_core.training.trainee import Trainee

    problems, outages = load_problems(paths.split("comas")), OutageWatch(params.max_outage_share)
    names = [f"agent{number}" for number in range(settings.agents)]
    folders = [paths.ARTIFACTS / "comas" / name for name in names]
    async with open_runtime(params, settings.backend) as runtime:
        seed, heat = derive_seed(params.seed, "comas"), settings.temperature
        first = Learner.load(start.source, settings.learner, params.hardware, seed)
        learners = [first, *(first.fork() for _ in folders[1:])]
        trainees = [
            await Trainee.start(learner, runtime.host, folder, heat, settings.kl_weight > 0)
            for learner, folder in zip(learners, folders, strict=True)
        ]
        agents = [Agent(t.policy, runtime.tools, params.agent, start.distilled) for t in trainees]
        loop = Coevolution(
            trainees, Discussion(agents, settings.discussion, heat), outages, settings
        )
        with course(tracker, learners, settings.steps, "reward/solver") as record:
            for trainee in trainees if tracker.curve else ():
                await trainee.publish()
            async for metrics in loop.train(problems, params.seed, tracker.curve):
                record(metrics)
    outages.check()
    write_checkpoints(tracker, [start.trained(folder) for folder in folders])
    updates = {name: tracker.total(f"{name}/updates") for name in names}
    return {
        "updates": sum(updates.values()),
        "updates_by_agent": updates,
        "mean_solver_reward": tracker.total("reward/solver") / settings.steps,
        "unreadable_share": tracker.total("score/unreadable") / settings.steps,
        "outages": outages.lost,
    }
