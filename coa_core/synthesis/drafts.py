"""What the makers of tasks share: a draft, the reasons to drop one, and how a model is asked."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from coa_core.graders.text import normalise
from coa_core.rollouts.episode import Session
from coa_core.rollouts.prompting import Prompt
from coa_core.types import MADE, Chat, Task, derive_seed

# In the order in which a draft meets them.
Verdict = Literal[
    "unreadable",
    "answer not in the text",
    "does not stand alone",
    "gives its answer away",
    "repeat",
    "second attempt differs",
    "outage",
    "kept",
]
_MAX_TOKENS, _TEMPERATURE = 128, 0.5


@dataclass(frozen=True)
class Draft:
    task: Task  # Its group is the table or document that it is about.
    verdict: Verdict = "kept"
    evidence: str = ""  # the passages in which the answer stands
    second_answer: str = ""  # the teacher's, where it differs


@dataclass(frozen=True)
class Writer:
    model: Chat
    examples: Sequence[str]  # the user's own questions, for their style
    session: Session

    async def ask(self, prompt: Prompt, *values: str, styled: bool = True) -> str:
        """Returns the reply, or "" if it was cut off."""
        if styled and self.examples:
            listed = "".join(f"\n- {question}" for question in self.examples)
            style = f" Word it as these people do, but ask something else:{listed}"
            prompt = replace(prompt, instruction=prompt.instruction + style)
        messages, call = prompt.messages(*values), self.session.usage.calls
        reply = await self.session.ask(self.model, messages, call, _MAX_TOKENS, _TEMPERATURE)
        return "" if reply.truncated else reply.text.replace("**", "").strip()


Job = Callable[[Writer], Awaitable[Draft]]  # It has all that a draft needs but the model's words.


def made_id(*content: object) -> str:
    """Returns an id that says, wherever it is shown, that a model wrote the task."""
    return f"{MADE}{derive_seed(*content):08x}{derive_seed('', *content):08x}"


def contains(text: str, part: str) -> bool:
    """Returns whether `part` stands in the text as whole words, or does once normalised."""
    if not (words := normalise(part)):
        return bool(part) and part in text
    as_it_is = re.search(rf"(?<!\w){re.escape(part)}(?!\w)", text)
    return bool(as_it_is) or f" {words} " in f" {normalise(text)} "


def field(reply: str, label: str) -> str:
    found = re.search(rf"^{label}:[ \t]*(.+)$", reply, re.M | re.I)
    return found[1].strip() if found else ""
