"""CoMAS: agents solve, fault and score each other's work. Nothing here knows a gold answer."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import NonNegativeInt, PositiveInt

from coa_core.comas import review
from coa_core.rollouts.agent import Agent, Rollout
from coa_core.rollouts.episode import Episode
from coa_core.system.concurrency import gather
from coa_core.system.settings import Settings
from coa_core.types import Sampling, derive_seed


class DiscussionSettings(Settings):
    protocol: Literal["rounds", "waves"] = "rounds"
    """In `rounds` one drawn agent solves after another, and in `waves` all agents solve at once."""
    rounds: PositiveInt = 4
    """The number of rounds or waves in one discussion, which the paper calls m."""
    evaluations: PositiveInt = 1
    """The number of reviews of each solution, which the paper calls n."""
    history: NonNegativeInt = 2
    """The number of earlier solutions shown with their critiques, which the paper calls κ."""
    max_tokens: PositiveInt = 256
    """A critique, or a scorer's reason, has at most this many tokens."""


@dataclass(frozen=True)
class Evaluation:
    agent: int
    episode: Episode
    critique: str


@dataclass(frozen=True)
class Scoring:
    agent: int
    episode: Episode
    score: int | None


@dataclass(frozen=True)
class Review:
    evaluation: Evaluation | None
    scoring: Scoring | None


@dataclass(frozen=True)
class Round:
    solver: int
    solution: Rollout
    reviews: list[Review]


@dataclass(frozen=True)
class Discussion:
    agents: Sequence[Agent]
    settings: DiscussionSettings
    temperature: float
    reviewers: Sequence[str] = ("evaluator", "scorer")  # ablations and baselines have fewer

    async def run(self, question: str, seed: int) -> list[Round]:
        protocol = self._in_waves if self.settings.protocol == "waves" else self._in_rounds
        return await protocol(question, seed)

    async def _in_rounds(self, question: str, seed: int) -> list[Round]:
        """The paper's: one drawn agent after another, each seeing the last κ rounds."""
        rounds: list[Round] = []
        for number in range(self.settings.rounds):
            past = rounds[max(0, len(rounds) - self.settings.history) :]
            rounds.append(await self.round(question, past, derive_seed(seed, number)))
        return rounds

    async def _in_waves(self, question: str, seed: int) -> list[Round]:
        """All agents solve at once, each seeing κ drawn rounds of the wave before."""
        waves: list[list[Round]] = [[]]
        for number in range(self.settings.rounds):
            seeds = [derive_seed(seed, number, agent) for agent in range(len(self.agents))]
            seen = min(self.settings.history, len(waves[-1]))
            wave = await gather(
                self.round(question, random.Random(own).sample(waves[-1], seen), own, agent)
                for agent, own in enumerate(seeds)
            )
            waves.append(wave)
        return [round_ for wave in waves for round_ in wave]

    async def round(
        self, question: str, past: Sequence[Round], seed: int, solver: int | None = None
    ) -> Round:
        solver = self._draw(seed, "solver") if solver is None else solver
        history = "".join(map(_recall, past))
        solution = await self.agents[solver].run(history + question, self.temperature, seed)
        reviews = await gather(
            self._review(question, review.shown(solution.pieces), history, derive_seed(seed, index))
            for index in range(self.settings.evaluations if self.reviewers else 0)
        )
        return Round(solver, solution, reviews)

    async def _review(self, question: str, solution: str, history: str, seed: int) -> Review:
        sampling = Sampling(self.settings.max_tokens, self.temperature, seed=seed)
        evaluation = scoring = None
        if "evaluator" in self.reviewers:
            policy = self.agents[agent := self._draw(seed, "evaluator")].policy
            written = await review.evaluate(policy, question, solution, history, sampling)
            evaluation = Evaluation(agent, *written)
        if "scorer" in self.reviewers:
            policy = self.agents[agent := self._draw(seed, "scorer")].policy
            critique = evaluation.critique if evaluation else None
            scoring = Scoring(
                agent, *await review.score(policy, question, solution, critique, sampling)
            )
        return Review(evaluation, scoring)

    def _draw(self, seed: int, role: str) -> int:
        return random.Random(derive_seed(seed, "draw", role)).randrange(len(self.agents))


def _recall(past: Round) -> str:
    evaluations = (each.evaluation for each in past.reviews if each.evaluation)
    critiques = "".join(f"Critique: {c}\n" for c in dict.fromkeys(e.critique for e in evaluations))
    return f"Earlier answer: {past.solution.answer or 'none'}\n{critiques}\n"
