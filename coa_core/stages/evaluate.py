"""The baselines, the teacher and every checkpoint on the test split."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, get_args

import polars as pl
from pydantic import NonNegativeFloat, PositiveInt

from coa_core.comas.dev_scores import DevScores
from coa_core.comas.team_setups import TeamSetups
from coa_core.data.stored_tasks import load_tasks
from coa_core.data.world import REWORDED
from coa_core.distill.teacher.solver import TeacherParams
from coa_core.evaluation.attempts import EvalJob, EvalRunner, Solver
from coa_core.evaluation.outcomes import write_outcomes
from coa_core.evaluation.scores import TRAINED, gains, own_scores
from coa_core.evaluation.summary import accuracy
from coa_core.models.reference import ModelName
from coa_core.rollouts.settings import AgentSettings
from coa_core.runtime import paths
from coa_core.runtime.agents import (
    PlainCheckpoint,
    evaluate_checkpoints,
    open_agent,
    open_plain,
)
from coa_core.runtime.checkpoints import Checkpoint, chosen_agent, read_checkpoints
from coa_core.runtime.params import GradedParams, Sampled
from coa_core.runtime.run import Run
from coa_core.runtime.trained_on import unseen_by
from coa_core.types import Task
from coa_core.xmas.best_of_n import Scaling
from coa_core.xmas.solvers import for_teams

if TYPE_CHECKING:
    from coa_core.runtime.resources import Runtime

Model = Literal["base", "plain", "teacher", "teacher_plain", "sft", "rl", "before", "comas"]
TEACHERS = ("teacher", "teacher_plain")
OUTCOMES = paths.ARTIFACTS / "evaluate" / "outcomes.csv"
_PLAIN_TOKENS = 512  # room for a worked solution to a word problem


class Evaluate(Sampled):
    models: tuple[Model, ...] = ("base", "plain", "teacher", "sft", "rl", "comas")
    """These models are scored. `base` is the untrained student as an agent. `plain` is the same
    model asked in one chat message, and is always scored with `base`. `teacher_plain` is the
    teacher's model asked in that way, and `before` the best on dev of the agents that went into
    CoMAS, or `rl` if that stage made no checks on dev."""
    split: Literal["test", "dev"] = "test"
    """The models are scored on this split. Use `dev` while you tune."""
    teacher_tasks: PositiveInt | None = None
    """`teacher` and `teacher_plain` are scored on only this many tasks of each domain, and other
    models are compared with them on those tasks. By default they get every task."""
    temperature: NonNegativeFloat = 0.0
    """Every model but `teacher` samples at this temperature, and 0 is greedy."""
    max_tool_calls: PositiveInt | None = None
    """This limit replaces `agent.max_tool_calls` while checkpoints are scored."""
    plain_tokens: PositiveInt | None = None
    """`plain` and `teacher_plain` may write this many tokens. By default it is 512, or
    `agent.max_tokens` if that is more."""
    plain_passages: PositiveInt | None = None
    """`plain` and `teacher_plain` are shown this many passages, by default `tools.top_k`. They
    search only once, so more make them fairer baselines."""
    scaling: Scaling | None = None
    """With these settings the stage also measures pass@k, majority vote and best-of-N."""
    ways: TeamSetups | None = None
    """With these settings the stage also runs the four tests of the CoMAS paper."""


class Params(GradedParams):
    student: ModelName
    """The model that is trained is given as a Hugging Face name or a folder."""
    teacher: TeacherParams
    agent: AgentSettings
    evaluate: Evaluate

    @property
    def limits(self) -> AgentSettings:
        turns = self.evaluate.max_tool_calls or self.agent.max_tool_calls
        return self.agent.model_copy(update={"max_tool_calls": turns})

    @property
    def plain(self) -> PlainCheckpoint:
        room = self.evaluate.plain_tokens or max(_PLAIN_TOKENS, self.agent.max_tokens)
        passages, system = self.evaluate.plain_passages, self.agent.system
        return PlainCheckpoint(
            self.student, False, max_tokens=room, passages=passages, system=system
        )


async def run(params: Params, tracker: Run) -> dict[str, Any]:
    from coa_core.runtime.graded import open_graded

    settings, seed, limits = params.evaluate, params.seed, params.limits
    tasks = unseen_by([params.student], load_tasks(paths.split(settings.split)))
    extras: dict[str, dict[str, Any]] = {name: {} for name in get_args(Model)}
    async with open_graded(params, settings.backend, tracker.saved) as (runtime, runner):
        agent_number, chosen = chosen_agent()
        checkpoints = _checkpoints(params, chosen)
        few = list(first_of_each_domain(tasks, settings.teacher_tasks))
        results = await evaluate_teachers(params, runtime, runner, settings.models, few)
        results |= await evaluate_students(params, runtime, runner, checkpoints, tasks)
        for name, table in (await _reworded(params, runtime, runner, checkpoints)).items():
            tracker.table(f"{REWORDED}_{name}", table)
            extras[name][REWORDED] = accuracy(table)
        for name, checkpoint in checkpoints.items():
            if (scaling := settings.scaling) and name in scaling.models:
                async with runtime.host.borrowing():
                    agent = await open_agent(runtime, checkpoint, limits)
                    judge = await runtime.chat(scaling.selector or params.teacher.model)
                    extras[name]["scaling"] = await scaling.measure(
                        name, agent, judge, runner, tasks, seed, runtime.agreement(runner.grader)
                    )
            if (ways := settings.ways) and name in ways.models:
                async with runtime.host.borrowing():
                    agent = await open_agent(runtime, checkpoint, limits)
                    extras[name]["ways"] = await ways.measure(
                        name, agent, runner, for_teams(tasks), seed
                    )

    results = {name: results[name] for name in get_args(Model) if name in results}
    named = [table.with_columns(model=pl.lit(name)) for name, table in results.items()]
    tracker.table("episodes", pl.concat(named) if named else pl.DataFrame({"model": []}))
    write_outcomes(results, OUTCOMES)
    tracker.attach(OUTCOMES)
    for name, table in results.items():
        tracker.trace(name, table)
    extras["comas"]["agent"] = agent_number
    return {
        name: own_scores(name, table)
        | gains(name, results)
        | {"split": settings.split}
        | extras[name]
        for name, table in results.items()
    }


async def evaluate_teachers(
    params: Params,
    runtime: "Runtime",
    runner: EvalRunner,
    names: Collection[str],
    tasks: list[Task],
) -> dict[str, pl.DataFrame]:
    """Those of `TEACHERS` that are named. A local model is loaded once for both."""
    from coa_core.distill.teacher_cache import CachedTeacher
    from coa_core.runtime.attempt_cache import AttemptCache

    solvers: dict[str, Solver] = {}
    backend, runner = params.evaluate.backend, _unbatched(runner)
    async with runtime.host.borrowing():
        if "teacher" in names:
            solvers["teacher"] = await CachedTeacher.open(
                params.teacher, params, backend, runtime, params.agent.system
            )
        if "teacher_plain" in names:
            heat = params.evaluate.temperature
            cache = AttemptCache(params, backend)
            solvers["teacher_plain"] = await open_plain(
                runtime, params.teacher.model, params.plain, heat, params.seed, cache
            )
        return {
            name: (await runner.run(name, [EvalJob(solver, tasks)]))[0]
            for name, solver in solvers.items()
        }


async def evaluate_students(
    params: Params,
    runtime: "Runtime",
    runner: EvalRunner,
    checkpoints: Mapping[str, Checkpoint],
    tasks: list[Task],
) -> dict[str, pl.DataFrame]:
    from coa_core.runtime.attempt_cache import AttemptCache

    heat, cache = params.evaluate.temperature, AttemptCache(params, params.evaluate.backend)
    return await evaluate_checkpoints(
        runtime, _unbatched(runner), checkpoints, params.limits, tasks, heat, params.seed, cache
    )


async def _reworded(
    params: Params, runtime: "Runtime", runner: EvalRunner, checkpoints: Mapping[str, Checkpoint]
) -> dict[str, pl.DataFrame]:
    """The trained models on the built-in world's test tasks in wordings that they never saw."""
    path = paths.split(REWORDED)
    if params.evaluate.split != "test" or not path.exists() or not (tasks := load_tasks(path)):
        return {}
    trained = {f"{REWORDED} {name}": each for name, each in checkpoints.items() if name in TRAINED}
    tables = await evaluate_students(params, runtime, runner, trained, tasks)
    return {name.removeprefix(f"{REWORDED} "): table for name, table in tables.items()}


def _unbatched(runner: EvalRunner) -> EvalRunner:
    """Attempts from the cache change the batches anyway, so no part waits for its slowest."""
    return replace(runner, journal=replace(runner.journal, batched=lambda: False))


def first_of_each_domain(tasks: Sequence[Task], count: int | None) -> Iterator[Task]:
    """A split is stored in a shuffled order, so its first tasks are a fair sample."""
    seen = Counter[str]()
    for task in tasks:
        seen[task.domain] += 1
        if count is None or seen[task.domain] <= count:
            yield task


def _checkpoints(params: Params, agent: Checkpoint) -> dict[str, Checkpoint]:
    every = {"base": Checkpoint(params.student, distilled=False), "plain": params.plain}
    every |= {stage: read_checkpoints(stage)[0] for stage in ("sft", "rl")} | {"comas": agent}
    every["before"] = scores.best_start if (scores := DevScores.read()) else every["rl"]
    listed = params.evaluate.models
    wanted = {*listed, "plain"} if "base" in listed else listed
    return {name: each for name, each in every.items() if name in wanted}
