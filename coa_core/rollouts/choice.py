"""Constrained choice: a local model can only write one of the given options."""

from dataclasses import replace

from coa_core.rollouts.episode import Policy
from coa_core.types import Sampling, derive_seed


async def choose(policy: Policy, prompt: list[int], settings: Sampling) -> tuple[str, int]:
    """The option, and how many tokens were drawn. It is "" if the context has no room left.

    Tokens are drawn until one option is left. An option may be capitalised, and white space may
    come first, since some models start every reply with a newline.
    """
    codec = policy.tokens
    spellings = {
        (*codec.encode(space + word), codec.end): option
        for option in settings.choices
        for word in (option, option.capitalize())
        for space in ("", " ", "\n")
    }
    drawn: list[int] = []
    while len(options := set(spellings.values())) > 1:
        allowed = tuple(sorted({tokens[len(drawn)] for tokens in spellings}))
        seed = derive_seed(settings.seed, len(drawn))
        step = replace(settings, max_tokens=1, stop=(), seed=seed, allowed=allowed)
        if not (sample := await policy.sample([*prompt, *drawn], step)).tokens:
            return "", len(drawn)
        spellings = {
            t: option for t, option in spellings.items() if t[len(drawn)] == sample.tokens[0]
        }
        drawn += sample.tokens
    return options.pop(), len(drawn)
