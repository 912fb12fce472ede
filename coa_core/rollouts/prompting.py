"""A role's prompt: its instruction, worked examples as earlier turns, then the request."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from coa_core.rollouts.choice import choose
from coa_core.rollouts.episode import Policy
from coa_core.types import Message, Reply, Sampling


@dataclass(frozen=True)
class Prompt:
    instruction: str
    examples: tuple[tuple[str, str], ...] = ()
    form: str = "{}"  # of a request

    def messages(self, *values: str) -> list[Message]:
        messages = [Message(role="system", content=self.instruction)]
        for asked, answered in self.examples:
            messages.append(Message(role="user", content=asked))
            messages.append(Message(role="assistant", content=answered))
        return [*messages, Message(role="user", content=self.form.format(*values))]


def instructed(messages: Sequence[Message], system: str) -> list[Message]:
    """With the user's own instructions before a role's."""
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
