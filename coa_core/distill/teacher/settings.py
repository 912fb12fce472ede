"""`teacher` in params.yaml, but for its models."""

from functools import cached_property
from typing import Literal, Self

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from coa_core.distill.teacher import chat_prompts, completion_prompts
from coa_core.distill.teacher.templates import Rewording, Template
from coa_core.system.settings import Settings

Role = Literal["planner", "searcher", "coder", "reader", "reflector", "verifier"]

# Each prompt's role, and the fields that its form may use.
PROMPTS: dict[str, tuple[Role, tuple[str, ...]]] = {
    "planner": ("planner", ("question", "agents", "history")),
    "code_planner": ("planner", ("question", "agents", "history")),
    "searcher": ("searcher", ("question", "goal")),
    "browser": ("searcher", ("question", "goal", "text")),
    "operator": ("searcher", ("question", "goal", "tool")),
    "reader": ("reader", ("question", "goal", "text")),
    "thinker": ("reader", ("question", "goal", "text")),
    "calculator": ("coder", ("question", "goal")),
    "programmer": ("coder", ("question", "goal")),
    "repairer": ("coder", ("question", "code", "error")),
    "reflector": ("reflector", ("question", "notes")),
    "verifier": ("verifier", ("question", "evidence", "answer")),
}


class TeacherSettings(Settings):
    style: Literal["chat", "completion"] = "chat"
    """`completion` suits small local models, and `chat` strong ones."""
    max_plans: PositiveInt = 2
    """A poor reflection or a low double check leads to a new plan."""
    max_steps: PositiveInt = 5
    """In one plan."""
    max_repairs: NonNegativeInt = 1
    """Of code that ends in an error."""
    max_tokens: PositiveInt = 96
    """Of a plan, a piece of code or a chat reader's note. Other replies get a quarter."""
    temperature: NonNegativeFloat = 0.0
    """Of a first try."""
    retry_temperature: NonNegativeFloat = 0.7
    """Of later plans, their code, and later attempts."""
    prompts: dict[str, Rewording] = {}
    """Changes to the built-in prompts, by name."""

    @cached_property
    def templates(self) -> dict[str, Template]:
        made = dict((chat_prompts if self.style == "chat" else completion_prompts).PROMPTS)
        for name, change in self.prompts.items():
            if name not in PROMPTS:
                raise ValueError(f"prompts has {name!r}; choose from {', '.join(PROMPTS)}")
            try:
                made[name] = made[name].reworded(change, PROMPTS[name][1])
            except ValueError as error:
                raise ValueError(f"prompts.{name}: {error}") from None
        return made

    @model_validator(mode="after")
    def _prompts_fit(self) -> Self:
        assert self.templates
        return self
