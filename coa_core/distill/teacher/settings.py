"""`teacher` in params.yaml, but for its models."""

from functools import cached_property
from typing import Literal, Self

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from coa_core.distill.teacher import completion_prompts, standalone_prompts
from coa_core.distill.teacher.templates import Rewording, Template
from coa_core.system.settings import Settings

Role = Literal[
    "planner", "searcher", "coder", "reader", "reflector", "verifier", "orchestrator", "answerer"
]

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
    "orchestrator": ("orchestrator", ("question", "notes", "options")),
    "answerer": ("answerer", ("question", "notes", "evidence")),
}


class TeacherSettings(Settings):
    style: Literal["chat", "completion"] = "chat"
    """`chat` is the paper's teacher. `completion` suits local models of under a billion weights."""
    max_plans: PositiveInt = 2
    """The most plans in a run. A failed reflection or a low double check leads to a new one."""
    max_steps: PositiveInt = 8
    """The most tool calls under one plan."""
    max_repairs: NonNegativeInt = 1
    """How often in a row a program that ends in an error is mended."""
    max_tokens: PositiveInt = 768
    """The longest reply of an agent. A sum that is solved in full gets twice as much, and in the
    `completion` style a one-line reply gets a quarter."""
    temperature: NonNegativeFloat = 0.0
    """The temperature of the first attempt at a task, and of every verdict."""
    retry_temperature: NonNegativeFloat = 0.7
    """The temperature of later attempts at a task, and of a reply that is asked for again."""
    keep_reasoning: bool = False
    """In the `chat` style, a reasoning model's trace becomes a `think` block before its reply."""
    prompts: dict[str, Rewording] = {}
    """Changes to the built-in prompts, by name."""

    @cached_property
    def templates(self) -> dict[str, Template]:
        made = dict((standalone_prompts if self.style == "chat" else completion_prompts).PROMPTS)
        for name, change in self.prompts.items():
            if name not in made:
                raise ValueError(f"prompts has {name!r}; choose from {', '.join(made)}")
            try:
                made[name] = made[name].reworded(change, PROMPTS[name][1])
            except ValueError as error:
                raise ValueError(f"prompts.{name}: {error}") from None
        return made

    @model_validator(mode="after")
    def _prompts_fit(self) -> Self:
        assert self.templates
        return self
