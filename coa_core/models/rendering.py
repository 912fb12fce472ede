"""Messages and text to token ids, by the model's own chat template."""

import re
from collections.abc import Sequence
from typing import Any, Literal

from jinja2 import TemplateError

from coa_core.system.errors import UserError
from coa_core.types import Message

# Put after the first character of a marker in a message, it hides the marker from the template
# and from the search for control tokens. U+FDD0 is a noncharacter, reserved for such uses.
_VEIL = "\ufdd0"
_OPEN_THINK = re.compile(r"<think>\s*\Z")


class Renderer:
    """Control tokens come from the template alone, never from a message or a tool."""

    def __init__(self, tokenizer: Any) -> None:
        if not tokenizer.chat_template:
            raise UserError(
                f"{tokenizer.name_or_path} has no chat template. Use an instruction-tuned model, "
                "or add a chat_template.jinja to its folder."
            )
        self._tokenizer = tokenizer
        added = tokenizer.added_tokens_decoder
        self._controls = {token.content: id_ for id_, token in added.items() if token.special}
        longest_first = "|".join(map(re.escape, sorted(self._controls, key=len, reverse=True)))
        self._control = re.compile(f"({longest_first})")
        self._marker = re.compile(f"{longest_first}|</?think>")
        self._has_system = self._keeps_system()
        self.end: int = self._end_of_turn()
        self.ends = frozenset({self.end, tokenizer.eos_token_id} - {None})

    def prompt(self, messages: Sequence[Message]) -> list[int]:
        """Up to where the assistant starts to write. A `<think>` left open is taken away."""
        turns = [(m["role"], self._marker.sub(_veil, m["content"])) for m in messages]
        if turns[0][0] == "system" and not self._has_system:
            turns[:2] = [("user", f"{turns[0][1]}\n\n{turns[1][1]}")]
        text = _OPEN_THINK.sub("", self._render(turns, add_generation_prompt=True))
        if not any(self._control.search(message["content"]) for message in messages):
            return self._tokenizer.encode(text.replace(_VEIL, ""), add_special_tokens=False)
        tokens: list[int] = []
        for piece in self._control.split(text):
            control = self._controls.get(piece)
            tokens += self.encode(piece.replace(_VEIL, "")) if control is None else [control]
        return tokens

    def encode(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True)

    def decode(self, tokens: Sequence[int]) -> str:
        return self._tokenizer.decode(
            list(tokens), skip_special_tokens=True, clean_up_tokenization_spaces=False
        )

    def finish(self, sampled: Sequence[int], stops: Sequence[str]) -> Literal["stop", "end"] | None:
        """Whether the last token ended the turn or completed a stop string."""
        if sampled and sampled[-1] in self.ends:
            return "end"
        if not stops:
            return None
        longest = max(len(stop.encode()) for stop in stops)  # a token is at least one byte
        tail = self.decode(sampled[-longest:])
        return "stop" if any(stop in tail for stop in stops) else None

    def _render(self, turns: Sequence[tuple[str, str]], add_generation_prompt: bool = False) -> str:
        return self._tokenizer.apply_chat_template(
            [{"role": role, "content": content} for role, content in turns],
            tokenize=False,
            add_generation_prompt=add_generation_prompt,
            enable_thinking=False,
        )

    def _keeps_system(self) -> bool:
        try:
            return _VEIL in self._render([("system", _VEIL), ("user", "?")])
        except TemplateError:
            return False

    def _end_of_turn(self) -> int:
        after = self._render([("user", "?"), ("assistant", _VEIL)]).rpartition(_VEIL)[2]
        control = self._control.match(after.lstrip())
        return self._controls[control[0]] if control else self._tokenizer.eos_token_id


def _veil(marker: re.Match[str]) -> str:
    return marker[0][0] + _VEIL + marker[0][1:]
