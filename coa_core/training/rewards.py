"""What an episode of RL is worth."""

import inspect
import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from numbers import Real

from coa_core.evaluation.scoring import score
from coa_core.losses.advantages import overlong_penalty
from coa_core.rollouts.agent import Agent, Rollout
from coa_core.rollouts.attempt import attempt_of
from coa_core.rollouts.conversation import run_problem
from coa_core.system.errors import Outage, UserError
from coa_core.types import Grader, Solution, Task

Reward = Callable[[Solution], float | Awaitable[float]]
BUILT_IN: dict[str, Reward] = {
    "correct": lambda solution: solution.correct,
    "f1": lambda solution: solution.f1,
    "judge": lambda solution: solution.correct,
    "correct_format": lambda solution: solution.correct * solution.well_formed,
    "environment": lambda each: each.correct if each.state_reward is None else each.state_reward,
}


def _plugin(path: str) -> Reward:
    from coa_core.system.plugins import load_plugin  # needs pydantic

    return load_plugin(path, "rl.reward", {})


@dataclass(frozen=True)
class RewardedRollout:
    task: Task
    rollout: Rollout
    correct: bool
    unshaped: float  # what the reward function gave
    penalty: float = 0.0  # for length

    @property
    def reward(self) -> float:
        return self.unshaped + self.penalty


class EpisodeRunner:
    """Runs the agent on a task and rewards it. An outage must reach neither loss nor baseline."""

    def __init__(
        self, agent: Agent, grader: Grader, reward: str = "correct", penalise_length: bool = False
    ) -> None:
        self._agent, self._grader, self._name = agent, grader, reward
        self._reward = BUILT_IN.get(reward) or _plugin(reward)
        self._penalise_length = penalise_length

    async def __call__(self, task: Task, temperature: float, seed: int) -> RewardedRollout | Outage:
        try:
            rollout = await run_problem(self._agent, task.problem, temperature, seed)
            solution = await self._graded(task, rollout)
            reward = await self._worth(solution)
        except Outage as outage:
            return Outage(str(outage))  # a plain one, which can be sent to other processes
        limit = self._agent.settings.max_tokens
        penalty = overlong_penalty(solution.generated_tokens, limit) if self._penalise_length else 0
        return RewardedRollout(task, rollout, solution.correct, reward, penalty)

    async def _graded(self, task: Task, rollout: Rollout) -> Solution:
        judged = self._name == "judge" and task.kind not in ("code", "state", "decision")
        asked = replace(task, kind="judged") if judged else task
        _, grade = await score(self._grader, asked, attempt_of(rollout))
        if grade.correct is None:
            raise Outage(grade.reason)
        return Solution(
            question=task.question,
            gold=task.answers,
            domain=task.domain,
            answer=rollout.answer,
            transcript=rollout.transcript,
            correct=grade.correct,
            f1=float(grade.correct) if grade.f1 is None else grade.f1,
            well_formed=rollout.well_formed,
            generated_tokens=len(rollout.episode.written),
            tool_calls=rollout.episode.usage.tool_calls,
            state_reward=rollout.state_reward,
        )

    async def _worth(self, solution: Solution) -> float:
        value: object = self._reward(solution)
        if inspect.isawaitable(value):
            value = await value
        if not isinstance(value, Real) or not math.isfinite(value):
            raise UserError(f"rl.reward: {self._name} gave {value!r:.40}. Return a finite number.")
        return float(value)
