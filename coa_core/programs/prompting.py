"""A role's prompt: its instruction, worked examples as earlier turns, then the request."""

from dataclasses import dataclass

from coa_core.types import Message


@dataclass(frozen=True)
class Prompt:
    instruction: str
    examples: tuple[tuple[str, str], ...] = ()

    def messages(self, request: str) -> list[Message]:
        messages = [Message(role="system", content=self.instruction)]
        for asked, answered in self.examples:
            messages.append(Message(role="user", content=asked))
            messages.append(Message(role="assistant", content=answered))
        return [*messages, Message(role="user", content=request)]
