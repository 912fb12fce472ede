"""Calls and results as the model's own chat template spells them.

The role agents' steps are the reasoning of each assistant message, one labelled step a line.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from coa_core.rollouts.episode import Episode
from coa_core.rollouts.formats import BAD_CALL, ParsedTurn, first_message
from coa_core.rollouts.native_template import NativeTemplate, tool_response
from coa_core.rollouts.tags import ROLE_TAGS, USER, Block, escape
from coa_core.rollouts.toolbox import ToolSpec, as_json
from coa_core.types import AssistantTurn, Sample, ToolCall

_LABELS = {
    "think": "Thought",
    "plan": "Plan",
    "reflection": "Reflection",
    "suggested_answer": "Suggested answer",
    "double_check": "Double check",
}
_TAGS = {label: tag for tag, label in _LABELS.items()}
_LABEL = re.compile(rf"^({'|'.join(_TAGS)}): ", re.M)


@dataclass(frozen=True)
class NativeFormat:
    template: NativeTemplate
    specs: Sequence[ToolSpec]
    system: str = ""
    stop: tuple[str, ...] = ()

    def start(self, question: str) -> Episode:
        def prompt(asked: str) -> list[int]:
            tools = [spec.function for spec in self.specs]
            return self.template.prompt(standard_messages(asked, [], [], self.system), tools)

        tokens, other = prompt(question), prompt("\0")
        fixed = next(
            (at for at, (a, b) in enumerate(zip(tokens, other, strict=False)) if a != b), 0
        )
        return Episode(tokens, len(tokens), cached=fixed)

    def read(self, sample: Sample) -> ParsedTurn:
        said = self.template.read(sample.tokens)
        steps = list(labelled_steps(said.reasoning))
        if sample.finish == "length":
            return ParsedTurn(steps, [], None)
        if not said.calls:
            return ParsedTurn(steps, [], said.text or None)
        return ParsedTurn(
            [*steps, *labelled_steps(said.text)], list(map(self._block, said.calls)), None
        )

    def supply(self, episode: Episode, blocks: Sequence[Block]) -> None:
        results = [block.text for block in blocks if block.tag != USER]
        said = "\n\n".join(block.text for block in blocks if block.tag == USER)
        episode.tokens += self.template.continuation(results, said)

    def readable(self, supplied: Sequence[Block]) -> str:
        return "".join(
            f"{Block(USER, escape(text))}\n" if tag == USER else f"{tool_response(text)}\n"
            for tag, text in supplied
        )

    def teach(self, episode: Episode, blocks: Sequence[Block], last: bool) -> None:
        episode.teach_tokens(self.template.spell(assistant_turn(blocks, self.specs)))

    def _block(self, call: ToolCall | None) -> Block:
        if call is None:
            return Block(BAD_CALL, "a call is one JSON object, with a name and arguments.")
        if not (spec := next((each for each in self.specs if each.name == call.name), None)):
            names = ", ".join(each.name for each in self.specs) or "none"
            return Block(BAD_CALL, f"there is no tool {call.name[:60]!r}. The tools are: {names}.")
        if spec.parameters is None and list(call.arguments) != [spec.text_argument]:
            return Block(BAD_CALL, f"{spec.name} takes the one argument {spec.text_argument}.")
        return Block(spec.name, spec.text(call.arguments))


def labelled_steps(reasoning: str) -> Iterator[Block]:
    first, *rest = _LABEL.split(reasoning)
    for label, text in zip(["Thought", *rest[::2]], [first, *rest[1::2]], strict=True):
        if text.strip():
            yield Block(_TAGS[label], text.strip())


def assistant_turn(blocks: Sequence[Block], specs: Sequence[ToolSpec]) -> AssistantTurn:
    by_name = {spec.name: spec for spec in specs}
    reasoning = "\n".join(f"{_LABELS[tag]}: {text}" for tag, text in blocks if tag in _LABELS)
    calls = [
        ToolCall(tag, by_name.get(tag, ToolSpec.of_text(tag)).arguments(text))
        for tag, text in blocks
        if tag not in ROLE_TAGS
    ]
    return AssistantTurn(reasoning, "\n\n".join(t for tag, t in blocks if tag == "answer"), calls)


def standard_messages(
    question: str, blocks: Sequence[Block], specs: Sequence[ToolSpec], system: str
) -> list[dict[str, Any]]:
    """A trajectory in OpenAI's protocol, in which only assistant messages are the policy's."""
    question, blocks = first_message(question, blocks)
    messages: list[dict[str, Any]] = [{"role": "system", "content": system}] if system else []
    messages.append({"role": "user", "content": question})
    written: list[Block] = []
    id_ = ""
    for block in blocks:
        if block.tag == USER:
            messages.append({"role": "user", "content": block.text})
        elif block.tag == "observation":
            messages.append({"role": "tool", "tool_call_id": id_, "content": block.text})
        else:
            written.append(block)
            if block.tag not in _LABELS or block is blocks[-1]:
                id_ = f"call{len(messages):05}"  # Mistral's templates insist on nine characters.
                messages.append(assistant_message(assistant_turn(written, specs), id_))
                written = []
    return messages


def assistant_message(turn: AssistantTurn, call_id: str) -> dict[str, Any]:
    message: dict[str, Any] = {"role": "assistant", "content": turn.text}
    if turn.reasoning:
        message["reasoning_content"] = turn.reasoning
    for number, call in enumerate(filter(None, turn.calls)):
        function = {"name": call.name, "arguments": as_json(call.arguments)}
        entry = {"id": f"{call_id}{number or ''}", "type": "function", "function": function}
        message.setdefault("tool_calls", []).append(entry)
    return message
