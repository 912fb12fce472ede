"""Sees without labels that training has gone wrong, by comparing its last steps with its first."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, NamedTuple

from coa_core.comas.rewards import RewardedTurn, Topic
from coa_core.rollouts.agent import Rollout
from coa_core.rollouts.tags import SQL, SUPPLIED

_STEPS = 3  # in each stretch that is compared
_FEWEST_REVIEWS, _FEWEST_QUESTIONS = 20, 48
_SHORTER, _MORE_AGREEMENT, _MORE_UNANSWERED = 0.7, 0.05, 0.3


class AgentSigns(NamedTuple):
    """One agent's means over its solutions of one step."""

    reward: float
    unanswered: float
    length: float


class Signs(NamedTuple):
    questions: int
    reviews: int
    unreadable: float  # the share of the scores
    agents: list[AgentSigns | None]  # None for one that solved nothing

    @classmethod
    def of(cls, topics: Sequence[Topic], turns: Sequence[RewardedTurn], agents: int) -> "Signs":
        rounds = [round_ for _, held in topics for round_ in held]
        reviews = [review for round_ in rounds for review in round_.reviews]
        unreadable = [review.scoring.score is None for review in reviews if review.scoring]

        def of_agent(agent: int) -> AgentSigns | None:
            if not (own := [round_.solution for round_ in rounds if round_.solver == agent]):
                return None
            paid = [t.reward for t in turns if t.agent == agent and t.role == "solver"]
            unanswered = fmean(solution.answer is None for solution in own)
            return AgentSigns(fmean(paid or [0]), unanswered, fmean(map(length_of, own)))

        each = list(map(of_agent, range(agents)))
        return cls(len(topics), len(reviews), fmean(unreadable or [0]), each)


@dataclass(frozen=True)
class CollapseWatch:
    has_gold: bool = False  # A reward from gold answers may rightly rise as solutions get shorter.
    steps: list[Signs] = field(default_factory=list)

    def state_dict(self) -> dict[str, Any]:
        return {"steps": self.steps}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.steps[:] = (
            Signs(questions, reviews, unreadable, [own and AgentSigns(*own) for own in agents])
            for questions, reviews, unreadable, agents in state["steps"]
        )

    @property
    def collapse(self) -> str | None:
        """Returns what has gone wrong, if there is enough to tell."""
        first, last = self.steps[:-_STEPS][:_STEPS], self.steps[-_STEPS:]
        if sum(step.reviews for step in last) >= _FEWEST_REVIEWS and (fault := _of_reviews(last)):
            return fault
        can_tell = not self.has_gold and sum(step.questions for step in first) >= _FEWEST_QUESTIONS
        for agent in range(len(first[0].agents) if first else 0):
            before, now = (_mean([step.agents[agent] for step in part]) for part in (first, last))
            if before is None or now is None:
                continue
            if now.unanswered - before.unanswered >= _MORE_UNANSWERED:
                return f"agent{agent} is learning to give no answer"
            shorter = now.length <= _SHORTER * before.length
            if can_tell and shorter and now.reward - before.reward >= _MORE_AGREEMENT:
                return f"the solutions of agent{agent} get shorter while their reward rises"
        return None


def length_of(solution: Rollout) -> int:
    """Returns a solution's characters. Only the last query counts: to need fewer tries is good."""
    own = [block for block in solution.blocks if block.tag not in SUPPLIED]
    queries = [block for block in own if block.tag == SQL]
    return sum(len(block.text) for block in queries[-1:] or own)


def _of_reviews(steps: Sequence[Signs]) -> str | None:
    if (unreadable := fmean(step.unreadable for step in steps)) >= 0.5:
        return "most scores are unreadable"
    solvers = _mean([agent for step in steps for agent in step.agents])
    approval = (solvers.reward if solvers else 0) / (1 - unreadable)
    if approval >= 0.97:
        return "nearly every solution is approved"
    return "nearly every solution is rejected" if approval <= 0.03 else None


def _mean(signs: Sequence[AgentSigns | None]) -> AgentSigns | None:
    known = [each for each in signs if each]
    return AgentSigns(*map(fmean, zip(*known, strict=True))) if known else None
