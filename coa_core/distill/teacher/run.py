"""What both styles of teacher keep of a run: its blocks, its cost and its faults."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from coa_core.distill.teacher.settings import PROMPTS, Role, TeacherSettings
from coa_core.rollouts.prompting import instructed
from coa_core.rollouts.tags import Block
from coa_core.rollouts.toolbox import Toolbox
from coa_core.rollouts.usage import Usage
from coa_core.types import Chat, Message, Problem, Reply, Sampling, derive_seed

_CHOICE_TOKENS = 16


@dataclass
class Run:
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
        """A call that was made before is answered from the log, and not logged again."""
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
        """One of the options, or "" if the model twice gave none. It is never read out of prose."""
        sampling = Sampling(_CHOICE_TOKENS, self.settings.temperature, choices=tuple(options))
        return (await self.ask(prompt, messages, sampling)).text
