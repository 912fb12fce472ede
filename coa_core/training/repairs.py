"""Learning to mend a failed call, from the policy's own mistakes.

A small model mostly answers an error by making the same call again, so a repair is seldom sampled
and never rewarded. But another episode of the group often has a call that works. That call is put
after the error and learnt there, which costs a few tokens and no teacher.
"""

import math
from collections.abc import Sequence

from coa_core.rollouts.agent import CallTurn, Rollout
from coa_core.rollouts.episode import Episode
from coa_core.training.trainee import Experience


def repairs(group: Sequence[tuple[Rollout, bool]], most: int) -> list[Experience]:
    """Returns examples that follow up to `most` distinct failed or empty first calls with the
    shortest right episode's call. Their advantage is 1, as if half of the group were right.

    `group` has one question's episodes, and whether each counts as right.
    """
    right = [rollout for rollout, is_right in group if is_right and _useful(rollout.call_turns)]
    if not right:
        return []
    best = min(right, key=lambda rollout: len(rollout.episode.written))
    turn = _useful(best.call_turns)[0]
    call = best.episode.tokens[turn.start : turn.end]
    contexts = dict.fromkeys(
        tuple(rollout.episode.tokens[: first.result_end])
        for rollout, is_right in group
        for first in rollout.call_turns[:1]
        if first.outcome == "failed" or (first.outcome == "empty" and not is_right)
    )
    return [_taught(list(context), call) for context in list(contexts)[:most]]


def without_credit_for_failures(experience: Experience, turns: Sequence[CallTurn]) -> Experience:
    """Caps the advantage of failed calls at 0, so a right episode does not reinforce them."""
    failed = {at for t in turns if t.outcome == "failed" for at in range(t.start, t.end)}
    pairs = zip(experience.episode.written, experience.advantages, strict=True)
    return Experience(experience.episode, [min(a, 0) if at in failed else a for at, a in pairs])


def _useful(turns: Sequence[CallTurn]) -> list[CallTurn]:
    """Returns the calls that worked, or else the empty ones, last first: empty may be right."""
    return [t for t in turns if t.outcome == "worked"] or [
        t for t in reversed(turns) if t.outcome == "empty"
    ]


def _taught(context: list[int], call: Sequence[int]) -> Experience:
    episode = Episode(context, len(context), logprobs=[math.nan] * len(call))
    episode.teach_tokens(call)
    return Experience(episode, [1.0] * len(call))
