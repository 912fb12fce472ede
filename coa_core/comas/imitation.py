"""An agent imitates the best-paid solution of each question that it failed, whoever wrote it.

A policy gradient can only strengthen what an agent has sampled itself. This also passes on what
only its peers can do.
"""

from collections.abc import Sequence
from functools import partial
from statistics import fmean

from coa_core.comas.rewards import APPROVAL, Turn
from coa_core.rollouts.agent import Agent, format_of
from coa_core.rollouts.formats import replay
from coa_core.training.learner.learner import Learner
from coa_core.training.sft import sft_batches, train_sft

Lesson = tuple[str, Turn]  # a question, and the turn whose solution is imitated


def lesson_for(agent: int, turns: Sequence[Turn]) -> Turn | None:
    """Of one question's turns. Among equals the agent's own solution is taken, then the shorter."""
    solving = [turn for turn in turns if turn.solution]
    if all(turn.reward > APPROVAL for turn in solving if turn.agent == agent):
        return None
    return max(
        (turn for turn in solving if turn.reward > APPROVAL and _is_whole(turn)),
        key=lambda turn: (turn.reward, turn.agent == agent, -len(turn.episode.written)),
        default=None,
    )


def _is_whole(turn: Turn) -> bool:
    return turn.solution is not None and turn.solution.tidy and turn.solution.answer is not None


def imitate(
    learner: Learner, agent: Agent, lessons: Sequence[Lesson], batch_size: int, seed: int
) -> dict[str, float]:
    """Each solution is spelt anew in the agent's own tokens, as a teacher's run is in SFT."""
    spelling = format_of(agent.policy.tokens, agent.tools.specs, agent.settings, agent.distilled)
    examples = [
        [partial(replay, spelling, question, turn.solution.blocks)]
        for question, turn in lessons
        if turn.solution
    ]
    losses = [log["loss"] for log in train_sft(learner, sft_batches(examples, 1, batch_size, seed))]
    return {"updates": len(losses)} | ({"loss": fmean(losses)} if losses else {})
