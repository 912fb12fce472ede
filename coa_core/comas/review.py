"""The evaluator and the scorer of CoMAS: what they are shown, and how a score is read.

Both prompts begin alike, up to the end of the solution, so that is computed once.
"""

import re

from coa_core.rollouts.episode import Episode, Policy
from coa_core.rollouts.prompting import Prompt
from coa_core.types import Message, Sampling, derive_seed

_REVIEWER = Prompt(
    'Review a solution. As evaluator, name its faults briefly, or say "No fault". As scorer, give '
    "a reason, then <score>3</score> if it is right, 2 for small flaws, or 1 for a fatal one."
)


async def evaluate(
    policy: Policy, question: str, solution: str, history: str, sampling: Sampling
) -> tuple[Episode, str, bool]:
    """Returns the evaluator's episode, its critique, and whether that was cut off."""
    episode = Episode.start(policy.tokens, _evaluator(question, solution, history))
    sample = await episode.generate(policy, sampling)
    return episode, policy.tokens.decode(sample.tokens), sample.finish == "length"


async def score(
    policy: Policy, question: str, solution: str, critique: str | None, sampling: Sampling
) -> tuple[Episode, int | None, bool]:
    """Returns the scorer's episode, its score, and whether its reason was cut off.

    A scorer that has not opened `<score>` when its reason ends has it opened for it.
    """
    episode = Episode.start(policy.tokens, _scorer(question, solution, critique))
    temperature, seeds = sampling.temperature, [derive_seed(sampling.seed, n) for n in range(2)]
    reason = Sampling(sampling.max_tokens, temperature, ("<score>",), seeds[0])
    if (finish := (await episode.generate(policy, reason)).finish) != "stop":
        episode.read(policy.tokens, "<score>")
    await episode.generate(policy, Sampling(4, temperature, ("<",), seeds[1]))
    text = policy.tokens.decode(episode.tokens[episode.prompt_length :])
    return episode, read_score(text), finish == "length"


def read_score(text: str) -> int | None:
    """Returns 1, 2 or 3 if it is alone in the tag, and else None. It never guesses."""
    found = re.search(r"<score>\s*([123])\s*(<|\Z)", text)
    return int(found[1]) if found else None


def approves(critique: str) -> bool:
    return "no fault" in critique.lower()


def _evaluator(question: str, solution: str, history: str = "") -> list[Message]:
    return _REVIEWER.messages(f"{question}\n{solution}\n\n{history}You are the evaluator.")


def _scorer(question: str, solution: str, critique: str | None) -> list[Message]:
    said = "" if critique is None else f"Critique: {critique}\n"
    return _REVIEWER.messages(f"{question}\n{solution}\n\n{said}You are the scorer.")
