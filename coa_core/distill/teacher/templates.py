"""Prompts with named fields, and what params may put in their place."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from string import Formatter
from typing import Self

from coa_core.rollouts.prompting import Prompt
from coa_core.system.settings import Settings
from coa_core.types import Message


class Rewording(Settings):
    instruction: str | None = None
    """The system prompt of the agent."""
    form: str | None = None
    """The form of a request to the agent, with its fields in braces."""
    examples: tuple[dict[str, str], ...] | None = None
    """Worked examples, each with the form's fields and `reply`."""


@dataclass(frozen=True)
class Template:
    instruction: str
    form: str  # of a request
    examples: tuple[Mapping[str, str], ...] = ()  # the form's fields, and `reply`

    @classmethod
    def of(cls, instruction: str, form: str, *examples: tuple[str, ...]) -> Self:
        """An example is the form's fields in order, then the reply."""
        names = [*_fields(form), "reply"]
        return cls(instruction, form, tuple(dict(zip(names, e, strict=True)) for e in examples))

    def reworded(self, change: Rewording, allowed: Collection[str]) -> "Template":
        """Raises a ValueError that says what does not fit."""
        made = Template(**vars(self) | change.model_dump(exclude_none=True))
        needed = _fields(made.form)
        if unknown := [name for name in needed if name not in allowed]:
            choices = ", ".join(f"{{{name}}}" for name in allowed)
            raise ValueError(f"its form has {{{unknown[0]}}}; use {choices}, and {{{{ for a brace")
        for number, example in enumerate(made.examples, 1):
            if missing := [name for name in (*needed, "reply") if name not in example]:
                raise ValueError(f"example {number} has no `{missing[0]}`; give examples with one")
        return made

    def messages(self, **values: str) -> list[Message]:
        worked = tuple((self.form.format(**e), e["reply"]) for e in self.examples)
        return Prompt(self.instruction, worked).messages(self.form.format(**values))


def _fields(form: str) -> list[str]:
    return [name for _, name, _, _ in Formatter().parse(form) if name is not None]
