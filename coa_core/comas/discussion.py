"""CoMAS: agents solve, fault and score each other's work. Nothing here knows a gold answer."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from coa_core.comas import review
from coa_core.rollouts.agent import Agent, Rollout
from coa_core.rollouts.episode import Episode
from coa_core.rollouts.tags import as_pieces, shown
from coa_core.system.concurrency import gather
from coa_core.types import Sampling, Setup, derive_seed

if TYPE_CHECKING:
    from coa_core.comas.settings import DiscussionSettings


@dataclass(frozen=True)
class Evaluation:
    agent: int
    episode: Episode
    critique: str
    truncated: bool = False


@dataclass(frozen=True)
class Scoring:
    agent: int
    episode: Episode
    score: int | None
    truncated: bool = False


@dataclass(frozen=True)
class Review:
    evaluation: Evaluation | None
    scoring: Scoring | None


@dataclass(frozen=True)
class Round:
    solver: int
    solution: Rollout
    reviews: list[Review]
    blind: bool = True  # whether the solver saw no earlier answer


class RoundPosition(NamedTuple):
    """Where a round stands in its discussion."""

    seed: int  # the seed of the whole discussion
    number: int


@dataclass(frozen=True)
class Discussion:
    agents: Sequence[Agent]
    settings: "DiscussionSettings"
    temperature: float
    reviewers: Sequence[str] = ("evaluator", "scorer")  # ablations and baselines have fewer
    setup: Setup | None = None  # the question's environment setup
    gold: bool = False  # whether the environment may grade a final state
    # By problem id, the solutions of the frozen agents, which are numbered after `agents`.
    frozen: Mapping[str, Sequence[Round]] = field(default_factory=dict)

    async def run(self, question: str, seed: int) -> list[Round]:
        protocol = self._in_waves if self.settings.protocol == "waves" else self._in_rounds
        return await protocol(question, seed)

    async def _in_rounds(self, question: str, seed: int) -> list[Round]:
        """Runs the paper's protocol: drawn agents solve in turn, seeing the last κ rounds."""
        rounds: list[Round] = []
        for number in range(self.settings.rounds):
            past = rounds[max(0, len(rounds) - self.settings.history) :]
            own = derive_seed(seed, number)
            rounds.append(await self.round(question, past, own, place=RoundPosition(seed, number)))
        return rounds

    async def _in_waves(self, question: str, seed: int) -> list[Round]:
        """All agents solve at once, each seeing κ drawn rounds of the wave before."""
        waves: list[list[Round]] = [[]]
        for number in range(self.settings.rounds):
            seeds = [derive_seed(seed, number, agent) for agent in range(len(self.agents))]
            seen = min(self.settings.history, len(waves[-1]))
            pasts = [random.Random(own).sample(waves[-1], seen) for own in seeds]
            first = number * len(seeds)
            wave = await gather(
                self.round(question, pasts[agent], own, agent, RoundPosition(seed, first + agent))
                for agent, own in enumerate(seeds)
            )
            waves.append(wave)
        return [round_ for wave in waves for round_ in wave]

    async def round(
        self,
        question: str,
        past: Sequence[Round],
        seed: int,
        solver: int | None = None,
        place: RoundPosition | None = None,
    ) -> Round:
        solver = self._draw(seed, "solver") if solver is None else solver
        history = "".join(map(_recall, past))
        solution = await self.agents[solver].run(
            history + question, self.temperature, seed, self.setup
        )
        steps, count = shown(as_pieces(solution.blocks)), self.settings.evaluations
        history = history if self.settings.evaluator_history else ""
        seeds = [derive_seed(seed, index) for index in range(count if self.reviewers else 0)]
        reviews = await gather(
            self._review(question, steps, history, self._chosen(own, place, index), own)
            for index, own in enumerate(seeds)
        )
        return Round(solver, solution, reviews, blind=not past)

    async def _review(
        self, question: str, solution: str, history: str, chosen: Mapping[str, int], seed: int
    ) -> Review:
        sampling = Sampling(self.settings.max_tokens, self.temperature, seed=seed)
        evaluation = scoring = None
        if "evaluator" in chosen:
            policy = self.agents[agent := chosen["evaluator"]].policy
            written = await review.evaluate(policy, question, solution, history, sampling)
            evaluation = Evaluation(agent, *written)
        if "scorer" in chosen:
            policy = self.agents[agent := chosen["scorer"]].policy
            critique = evaluation.critique if evaluation else None
            scoring = Scoring(
                agent, *await review.score(policy, question, solution, critique, sampling)
            )
        return Review(evaluation, scoring)

    def _chosen(self, seed: int, place: RoundPosition | None, index: int) -> dict[str, int]:
        """Returns the agent for each role in a round's review number `index`."""
        if place is None or not self.settings.balanced_reviewers:
            return {role: self._draw(seed, role) for role in self.reviewers}
        count = len(self.agents)
        deck, card = divmod(place.number * self.settings.evaluations + index, count)
        shuffles = {r: random.Random(derive_seed(place.seed, r, deck)) for r in self.reviewers}
        return {role: each.sample(range(count), count)[card] for role, each in shuffles.items()}

    def _draw(self, seed: int, role: str) -> int:
        return random.Random(derive_seed(seed, "draw", role)).randrange(len(self.agents))


def _recall(past: Round) -> str:
    evaluations = (each.evaluation for each in past.reviews if each.evaluation)
    critiques = "".join(f"Critique: {c}\n" for c in dict.fromkeys(e.critique for e in evaluations))
    return f"Earlier answer: {past.solution.answer or 'none'}\n{critiques}\n"
