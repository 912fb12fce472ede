"""CoMAS: agents solve, fault and score each other's work. Nothing here knows a gold answer."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import NonNegativeInt, PositiveInt

from coa_core.concurrency import gather
from coa_core.programs.agent import Agent, Rollout
from coa_core.programs.prompting import Prompt
from coa_core.rollouts.episode import Episode
from coa_core.settings import Settings
from coa_core.types import Sampling, derive_seed

_EVALUATOR = Prompt("Find the faults in the last solution. Be brief and specific.")
_SCORER = Prompt(
    "Judge the solution, given its critique. Give a short reason, then <score>3</score> if it is "
    "right, <score>2</score> if it has small flaws, or <score>1</score> if a named flaw is fatal."
)


class DiscussionSettings(Settings):
    rounds: PositiveInt = 4  # m
    evaluations: PositiveInt = 1  # n
    history: NonNegativeInt = 2  # κ
    max_tokens: PositiveInt = 256  # of an evaluation, or a scorer's reason


@dataclass(frozen=True)
class Review:
    evaluator: int
    evaluation: Episode
    critique: str
    scorer: int
    scoring: Episode
    score: int | None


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

    async def run(self, question: str, seed: int) -> list[Round]:
        rounds: list[Round] = []
        for number in range(self.settings.rounds):
            remembered = rounds[max(0, len(rounds) - self.settings.history) :]
            context = "".join(map(_recall, remembered)) + question
            solver = self._draw(seed, number)
            solution = await self.agents[solver].run(
                context, self.temperature, derive_seed(seed, number)
            )
            reviews = await gather(
                self._review(question, context, solution, derive_seed(seed, number, index))
                for index in range(self.settings.evaluations)
            )
            rounds.append(Round(solver, solution, reviews))
        return rounds

    async def _review(self, question: str, context: str, solution: Rollout, seed: int) -> Review:
        evaluator, scorer = self._draw(seed, "evaluator"), self._draw(seed, "scorer")
        shown = f"\nSolution: {solution.transcript}"

        policy = self.agents[evaluator].policy
        evaluation = Episode.start(policy.tokens, _EVALUATOR.messages(context + shown))
        sampling = Sampling(self.settings.max_tokens, self.temperature, seed=seed)
        critique = policy.tokens.decode((await evaluation.generate(policy, sampling)).tokens)

        scoring, score = await self._score(scorer, f"{question}{shown}\nCritique: {critique}", seed)
        return Review(evaluator, evaluation, critique, scorer, scoring, score)

    async def _score(self, scorer: int, request: str, seed: int) -> tuple[Episode, int | None]:
        """A scorer that has not opened `<score>` when its reason ends has it opened for it."""
        policy, heat = self.agents[scorer].policy, self.temperature
        episode = Episode.start(policy.tokens, _SCORER.messages(request))
        reason = Sampling(self.settings.max_tokens, heat, ("<score>",), derive_seed(seed, "reason"))
        if (await episode.generate(policy, reason)).finish != "stop":
            episode.read(policy.tokens, "<score>")
        await episode.generate(policy, Sampling(4, heat, ("<",), derive_seed(seed, "score")))
        return episode, read_score(policy.tokens.decode(episode.tokens[episode.prompt_length :]))

    def _draw(self, seed: int, turn: object) -> int:
        return random.Random(derive_seed(seed, "draw", turn)).randrange(len(self.agents))


def read_score(text: str) -> int | None:
    """1, 2 or 3, alone in the tag. Anything else is unreadable: a value is never guessed."""
    found = re.search(r"<score>\s*([123])\s*(<|\Z)", text)
    return int(found[1]) if found else None


def _recall(past: Round) -> str:
    critiques = "".join(f"Critique: {review.critique}\n" for review in past.reviews)
    return f"Earlier answer: {past.solution.answer or 'none'}\n{critiques}\n"
