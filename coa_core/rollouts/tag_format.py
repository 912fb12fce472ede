"""The paper's format: every block between its tags, all in one assistant turn.

A distilled model needs one line of prompt. Any other is told the format, and shown examples.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from coa_core.rollouts.episode import Episode
from coa_core.rollouts.formats import ParsedTurn
from coa_core.rollouts.prompting import Prompt
from coa_core.rollouts.tags import ROLE_TAGS, Block, escape, last_block, read_blocks
from coa_core.rollouts.toolbox import ToolSpec
from coa_core.types import Message, Sample, Tokens

_FORMAT = (
    "Solve the task in tagged steps. Start with a <plan>. To use a tool, write its input between "
    "its tags, and its <observation> follows. Note what you learn in <think>. End with a short "
    "<answer>. Your tools:"
)
_FUNCTION = "```py\ndef half(n):\n    return n / 2 - 1\n"
_CODE_EXAMPLES = (
    (
        "Write a Python function half(n) that returns n divided by 2, minus 1.",
        f"<plan>1. Write the function.</plan><code>{_FUNCTION}print(half(8))\n```</code>"
        f"<observation>3.0</observation><answer>{_FUNCTION}```</answer>",
    ),
    (
        "Sam buys 12 pens at 35 cents each and a bag for 90 cents. What does Sam pay?",
        "<plan>1. Compute the amount.</plan><code>```py\nprint(12 * 35 + 90)\n```</code>"
        "<observation>510</observation><answer>510</answer>",
    ),
)
_SEARCH_EXAMPLES = (
    (
        "Who is the coach of Ajax?",
        "<plan>1. Who is the coach of Ajax?</plan><{0}>Ajax</{0}>"
        "<observation>Ajax plays in Amsterdam and is coached by Ben Vos.</observation>"
        "<think>Ben Vos</think><answer>Ben Vos</answer>",
    ),
    (
        "Where did the director of Jaws study?",
        "<plan>1. Who is the director of Jaws?\n2. Where did #1 study?</plan><{0}>Jaws</{0}>"
        "<observation>Jaws is a film by Steven Spielberg.</observation>"
        "<think>Steven Spielberg</think><{0}>Steven Spielberg</{0}>"
        "<observation>Steven Spielberg grew up in Phoenix and studied in Long Beach.</observation>"
        "<think>Long Beach</think><answer>Long Beach</answer>",
    ),
)


def agent_messages(
    question: str, specs: Sequence[ToolSpec], distilled: bool = True, system: str = ""
) -> list[Message]:
    tags, own = [spec.name for spec in specs], f"{system}\n\n" if system else ""
    told = (spec for spec in specs if spec.parameters is not None or not distilled)
    tools = "".join(f"\n<{spec.name}>: {spec.usage}" for spec in told)
    if distilled:
        brief = f"{own}Work in tagged steps. Tools: {', '.join(tags)}.{tools}"
        return Prompt(brief).messages(question)
    examples = list(_CODE_EXAMPLES if "code" in tags else ())
    if search := next((tag for tag in tags if tag.endswith("_search")), None):
        examples += [(asked, worked.format(search)) for asked, worked in _SEARCH_EXAMPLES]
    # `><` is often one token, which an episode never has next to an observation. Examples that
    # had it there would teach a small model to end its turn after the first tool call.
    examples = [(asked, worked.replace("><", ">\n<")) for asked, worked in examples]
    return Prompt(own + _FORMAT + tools, tuple(examples)).messages(question)


@dataclass(frozen=True)
class TagFormat:
    codec: Tokens
    specs: Sequence[ToolSpec]
    system: str = ""
    distilled: bool = True  # a model that has not been through SFT is shown worked examples

    @property
    def stop(self) -> tuple[str, ...]:
        return tuple(f"</{tag}>" for tag in self._endings)

    @property
    def _endings(self) -> list[str]:
        return [*(spec.name for spec in self.specs), "answer"]

    def start(self, question: str) -> Episode:
        messages = agent_messages(question, self.specs, self.distilled, self.system)
        return Episode.start(self.codec, messages)

    def read(self, sample: Sample) -> ParsedTurn:
        text = self.codec.decode(sample.tokens)
        steps = [b for b in read_blocks(text) if b.tag in ROLE_TAGS and b.tag != "answer"]
        last = last_block(text, self._endings)
        tidy = "".join(text.split()) == "".join("".join(map(str, [*steps, last or ""])).split())
        if last and last.tag != "answer":
            return ParsedTurn(steps, [last], None, tidy)
        return ParsedTurn(steps, [], last.text if last else None, tidy)

    def supply(self, episode: Episode, blocks: Sequence[Block]) -> None:
        episode.read(self.codec, in_tags(blocks))

    def readable(self, supplied: Sequence[Block]) -> str:
        return in_tags(supplied)

    def teach(self, episode: Episode, blocks: Sequence[Block], last: bool) -> None:
        episode.teach(self.codec, in_tags(blocks), ends_turn=last)


def in_tags(blocks: Iterable[Block]) -> str:
    return "".join(str(Block(block.tag, escape(block.text))) for block in blocks)
