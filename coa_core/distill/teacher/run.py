"""The teacher's settings, and what every style of teacher keeps of a run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from coa_core.distill.teacher import completion_prompts, templates
from coa_core.distill.teacher.templates import Rewording, Template
from coa_core.rollouts.episode import Usage
from coa_core.rollouts.prompting import instructed
from coa_core.rollouts.tags import Block
from coa_core.rollouts.toolbox import Toolbox
from coa_core.system.settings import Settings
from coa_core.types import Chat, Message, Problem, Reply, Sampling, derive_seed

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
_CHOICE_TOKENS = 16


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
        made = dict((templates if self.style == "chat" else completion_prompts).PROMPTS)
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


@dataclass
class TeacherRun:
    """Every activation of an agent is logged as the block that the student will learn to write."""

    problem: Problem
    models: Mapping[Role, Chat]
    tools: Toolbox
    settings: TeacherSettings
    seed: int
    temperature: float
    on_block: Callable[[Block], None] | None = None
    system: str = ""  # the user's own instructions
    blocks: list[Block] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    unreadable: list[str] = field(default_factory=list)  # The prompt of each unusable reply.
    truncated: bool = False  # Whether a plan, a program or a thought met its limit.

    def log(self, tag: str, text: str) -> None:
        self.blocks.append(Block(tag, text))
        if self.on_block:
            self.on_block(self.blocks[-1])

    async def call(self, tag: str, text: str) -> str:
        """Calls a tool. A repeated call is answered from the log, and not logged again."""
        if self.tools.is_repeat(call := Block(tag, text), self.blocks):
            return self.blocks[self.blocks.index(call) + 1].text
        self.log(*call)
        self.log("observation", await self.tools.call(call))
        self.usage.tool_calls += 1
        return self.blocks[-1].text

    async def ask(self, prompt: str, messages: Sequence[Message], sampling: Sampling) -> Reply:
        """An empty reply is asked for again. If that is empty too, it is counted and returned."""
        messages = instructed(messages, self.system)
        for temperature in (sampling.temperature, self.settings.retry_temperature):
            seed = derive_seed(self.seed, self.usage.calls)
            model = self.models[PROMPTS[prompt][0]]
            reply = await model.reply(
                messages, replace(sampling, temperature=temperature, seed=seed)
            )
            self.usage.add(reply)
            if text := reply.text.strip():
                break
        else:
            self.unreadable.append(prompt)
        return replace(reply, text=text)

    async def choose(self, prompt: str, messages: Sequence[Message], options: Sequence[str]) -> str:
        """Returns an option, or "" if the model twice gave none. It is never read from prose."""
        sampling = Sampling(_CHOICE_TOKENS, self.settings.temperature, choices=tuple(options))
        return (await self.ask(prompt, messages, sampling)).text
