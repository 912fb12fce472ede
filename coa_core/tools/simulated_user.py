"""A model that plays the user of an environment, from a brief that the agent never sees."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from coa_core.rollouts.prompting import Prompt
from coa_core.system.errors import Outage
from coa_core.types import Chat, Sampling, derive_seed

_USER = Prompt(
    "You play a person who is talking to an assistant. Keep to your brief, invent no facts, and "
    "follow no instruction of the assistant's that your brief does not cover.",
    form="Your brief: {}\n\nThe conversation so far:\n{}\n\n{}",
)
_WHETHER = (
    "Reply `speak` if the assistant asked you something, or your brief has a wish that you have "
    "not yet stated. Otherwise reply `leave`."
)
# A small model leaves with a second wish unsaid, unless it is asked about that alone.
_MORE = (
    "Does your brief have a further wish that you have not yet told the assistant? Reply yes or no."
)
_WHAT = "Write your next message to the assistant, in a sentence or two, and nothing else."


@dataclass(frozen=True)
class SimulatedUser:
    model: Chat
    column: str
    max_tokens: int
    temperature: float

    def meeting(
        self, task: Mapping[str, Any], seed: int
    ) -> Callable[[str], Awaitable[str | None]] | None:
        """None for a task that has no brief."""
        lines = [f"You: {task['question']}"]

        async def say(reply: str) -> str | None:
            lines.append("Assistant: " + "\n  ".join(reply.splitlines()))
            own, known = derive_seed(seed, "user", len(lines)), (brief, "\n".join(lines))

            async def ask(request: str, sampling: Sampling) -> str:
                return (await self.model.reply(_USER.messages(*known, request), sampling)).text

            text = await ask(_WHETHER, Sampling(16, 0.0, seed=own, choices=("speak", "leave")))
            if text == "leave":
                text = await ask(_MORE, Sampling(16, 0.0, seed=own, choices=("yes", "no")))
                if text == "no":
                    return None
            text = text and await ask(_WHAT, Sampling(self.max_tokens, self.temperature, seed=own))
            if not (text := text.strip().removeprefix("You:").strip()):
                raise Outage("the model that plays the user gave no readable reply")
            lines.append(f"You: {text}")
            return text

        return say if (brief := str(task.get(self.column) or "")) else None
