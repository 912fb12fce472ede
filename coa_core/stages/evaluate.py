"""The baselines, the teacher and every checkpoint on the test split."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, Self, get_args

import polars as pl
from pydantic import NonNegativeFloat, PositiveInt, model_validator

from coa_core.comas.peers import DevScores
from coa_core.comas.team_setups import TeamSetups
from coa_core.data.tables import load_tasks
from coa_core.data.world import REWORDED
from coa_core.distill.teacher.solver import TeacherParams, named
from coa_core.evaluation.runner import EvalJob, EvalRunner
from coa_core.evaluation.summary import TRAINED, accuracy, gains, own_scores, write_outcomes
from coa_core.models.remote.endpoint import ModelName
from coa_core.rollouts.attempt import Solver
from coa_core.rollouts.settings import AgentSettings
from coa_core.runtime import paths
from coa_core.runtime.agents import (
    PlainCheckpoint,
    evaluate_checkpoints,
    open_agent,
    open_plain,
)
from coa_core.runtime.checkpoints import Checkpoint, chosen_agent, read_checkpoints, unseen_by
from coa_core.runtime.params import GradedParams, Sampled
from coa_core.runtime.run import StageRun
from coa_core.types import Task
from coa_core.xmas.best_of_n import Scaling
from coa_core.xmas.team import for_teams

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
    teacher: TeacherParams | None = None
    """It is needed only if `generate` is on, or if `evaluate` names it."""
    agent: AgentSettings
    evaluate: Evaluate

    def idle_keys(self) -> set[str]:
        return set() if self._asks_the_teacher else {"teacher"}

    @model_validator(mode="before")
    @classmethod
    def _scores_a_teacher_only_if_there_is_one(cls, given: Any) -> Any:
        if given.get("teacher") or not isinstance(own := given.get("evaluate"), dict):
            return given
        models = [name for name in Evaluate().models if name not in TEACHERS]
        return given | {"evaluate": {"models": models} | own}

    @model_validator(mode="after")
    def _has_its_teacher(self) -> Self:
        if self._asks_the_teacher and not self.teacher:
            raise ValueError("teacher.model: name a model, since `evaluate` asks for the teacher")
        return self

    @property
    def _asks_the_teacher(self) -> bool:
        own = self.evaluate
        return bool(set(TEACHERS) & set(own.models) or (own.scaling and not own.scaling.selector))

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


async def run(params: Params, tracker: StageRun) -> dict[str, Any]:
    from coa_core.runtime.eval_runner import open_graded

    settings, seed, limits = params.evaluate, params.seed, params.limits
    tasks = unseen_by([params.student], load_tasks(paths.split(settings.split)))
    extras: dict[str, dict[str, Any]] = {name: {} for name in get_args(Model)}
    async with open_graded(params, settings.backend, tracker.saved) as (runtime, runner):
        agent_number, chosen = chosen_agent()
        checkpoints = _checkpoints(params, chosen)
        names: Collection[str] = settings.models
        if not tasks or any(task.kind == "decision" for task in tasks):
            # Only an agent can go on with a logged conversation.
            names = ()
            checkpoints = {n: c for n, c in checkpoints.items() if tasks and n != "plain"}
        few = list(first_of_each_domain(tasks, settings.teacher_tasks))
        results = await evaluate_teachers(params, runtime, runner, names, few)
        results |= await evaluate_students(params, runtime, runner, checkpoints, tasks)
        for name, table in (await _reworded(params, runtime, runner, checkpoints)).items():
            tracker.table(f"{REWORDED}_{name}", table)
            extras[name][REWORDED] = accuracy(table)
        for name, checkpoint in checkpoints.items():
            if (scaling := settings.scaling) and name in scaling.models:
                async with runtime.host.borrowing():
                    agent = await open_agent(runtime, checkpoint, limits)
                    judge = await runtime.chat(scaling.selector or named(params.teacher).model)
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
    labelled = [table.with_columns(model=pl.lit(name)) for name, table in results.items()]
    tracker.table("episodes", pl.concat(labelled) if labelled else pl.DataFrame({"model": []}))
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

    from coa_core.distill.teacher_runs import cached_teacher

    solvers: dict[str, Solver] = {}
    runner = _unbatched(runner)
    async with runtime.host.borrowing():
        if "teacher" in names:
            solvers["teacher"] = cached_teacher(named(params.teacher), runtime, params.agent.system)
        if "teacher_plain" in names:
            model, temperature = named(params.teacher).model, params.evaluate.temperature
            solvers["teacher_plain"] = await open_plain(
                runtime, model, params.plain, temperature, params.seed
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

    temperature = params.evaluate.temperature
    return await evaluate_checkpoints(
        runtime, _unbatched(runner), checkpoints, params.limits, tasks, temperature, params.seed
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
    every = {"base": Checkpoint.of(params.student), "plain": params.plain}
    every |= {stage: read_checkpoints(stage)[0] for stage in ("sft", "rl")} | {"comas": agent}
    every["before"] = scores.best_start if (scores := DevScores.read()) else every["rl"]
    listed = params.evaluate.models
    wanted = {*listed, "plain"} if "base" in listed else listed
    return {name: each for name, each in every.items() if name in wanted}
