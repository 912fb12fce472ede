"""Asking a model: a role's prompt, a constrained choice, and the vote among its replies."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from coa_core.rollouts.episode import Policy
from coa_core.types import Message, Reply, Sampling, derive_seed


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


@dataclass(frozen=True)
class Prompt:
    instruction: str
    examples: tuple[tuple[str, str], ...] = ()
    form: str = "{}"  # of a request

    def messages(self, *values: str) -> list[Message]:
        messages = [Message(role="system", content=self.instruction)] if self.instruction else []
        for asked, answered in self.examples:
            messages.append(Message(role="user", content=asked))
            messages.append(Message(role="assistant", content=answered))
        return [*messages, Message(role="user", content=self.form.format(*values))]


def instructed(messages: Sequence[Message], system: str) -> list[Message]:
    """Puts the user's own instructions before a role's."""
    own = [each["content"] for each in messages[:1] if each["role"] == "system"]
    joined = Message(role="system", content="\n\n".join(filter(None, [system, *own])))
    return [joined, *messages[len(own) :]] if system else list(messages)


ANSWERING = Prompt("Be brief. Put your final answer in <answer></answer> tags.")


@dataclass(frozen=True)
class TextCompletionChat:
    """A local model that gets a prompt as one plain document, and continues it to a blank line.

    Small models follow examples far better this way than through their chat template.
    """

    policy: Policy

    async def reply(self, messages: Sequence[Message], settings: Sampling) -> Reply:
        gaps = {"system": "", "user": "\n\n", "assistant": " "}
        parts = [gaps[message["role"]] + message["content"] for message in messages]
        prompt = self.policy.tokens.encode("".join(parts))
        fixed = len(self.policy.tokens.encode("".join(parts[:-1])))
        if settings.choices:
            choice, drawn = await choose(self.policy, prompt, settings)
            return Reply(choice, len(prompt), drawn, False, fixed)
        settings = replace(settings, stop=(*settings.stop, "\n\n"))
        sample = await self.policy.sample(prompt, settings)
        text = settings.cut(self.policy.tokens.decode(sample.tokens))
        return Reply(text, len(prompt), len(sample.tokens), sample.finish == "length", fixed)


def majority(keys: Sequence[str | None]) -> int:
    """The place of the first of the commonest answers. None is no answer, and has no vote."""
    votes = Counter(key for key in keys if key is not None)
    return keys.index(votes.most_common(1)[0][0]) if votes else 0


def plain_key(answer: str | None) -> str | None:
    """Case, spacing and a closing stop aside."""
    return "".join((answer or "").casefold().split()).rstrip(".") or None
