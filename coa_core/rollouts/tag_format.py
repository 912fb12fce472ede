"""The paper's format: every block between its tags, all in one assistant turn."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from coa_core.rollouts.agent_prompts import agent_messages
from coa_core.rollouts.episode import Episode
from coa_core.rollouts.formats import ParsedTurn
from coa_core.rollouts.tags import ROLE_TAGS, Block, escape, last_block, read_blocks
from coa_core.rollouts.tool_specs import ToolSpec
from coa_core.types import Sample, Tokens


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

    def teach(self, episode: Episode, blocks: Sequence[Block], last: bool) -> None:
        episode.teach(self.codec, in_tags(blocks), ends_turn=last)


def in_tags(blocks: Iterable[Block]) -> str:
    return "".join(str(Block(block.tag, escape(block.text))) for block in blocks)
