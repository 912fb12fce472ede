"""Turns messages and text into token ids, with the model's own chat template."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal

from jinja2 import TemplateError
from transformers import GenerationConfig

from coa_core.system.errors import UserError
from coa_core.types import Message, Sampling

# Put after the first character of a marker in a message, it hides the marker from the template
# and from the search for control tokens. U+FDD0 is a noncharacter, reserved for such uses.
_VEIL = "\ufdd0"
_EXCHANGE = (("user", "?"), ("assistant", _VEIL))
_OPEN_THINK = re.compile(r"<think>\s*\Z")
# Templates that print the date always get this one, so a seed gives the same tokens on any day.
# transformers passes no function to a template, so a macro takes the place of its own.
_DATE_CODES = ("%-d", "%-m", *(f"%{letter}" for letter in "aAbBcdDeFHIjmMpSTwxXyYzZ"))
_FIXED_DATE = (
    "{% macro strftime_now(format) %}{{ format"
    + "".join(f".replace({code!r}, '{datetime(2026, 1, 1):{code}}')" for code in _DATE_CODES)
    + " }}{% endmacro +%}"
)


class Renderer:
    """Control tokens come from the template alone, never from a message or a tool."""

    def __init__(self, tokenizer: Any) -> None:
        if not tokenizer.chat_template:
            raise UserError(
                f"{tokenizer.name_or_path} has no chat template. Use an instruction-tuned model, "
                "or add a chat_template.jinja to its folder."
            )
        self._tokenizer = tokenizer
        self.name: str = tokenizer.name_or_path
        self._template: str = tokenizer.get_chat_template()
        added = tokenizer.added_tokens_decoder
        self._controls = {token.content: id_ for id_, token in added.items() if token.special}
        longest_first = "|".join(map(re.escape, sorted(self._controls, key=len, reverse=True)))
        self._control = re.compile(f"({longest_first})")
        # SmolLM3's template takes the "/think" of a closing tag for its switch to reasoning.
        self._marker = re.compile(f"{longest_first}|<think>|/think>")
        self._has_system = self._keeps_system()
        self._header = self._reply_header()
        listed = _listed_ends(tokenizer.name_or_path)
        self.end: int = self._end_of_turn(listed)
        self.ends = frozenset({self.end, tokenizer.eos_token_id, *listed} - {None})

    def prompt(self, messages: Sequence[Message]) -> list[int]:
        """Returns the tokens up to the reply's first word, including any reply header.

        A `<think>` left open is taken away.
        """
        turns = [(m["role"], self.veiled(m["content"])) for m in messages]
        if turns[0][0] == "system" and not self._has_system:
            turns[:2] = [("user", f"{turns[0][1]}\n\n{turns[1][1]}")]
        text = self._opened(turns) + self._header
        if not any(self._control.search(message["content"]) for message in messages):
            return self._tokenizer.encode(text.replace(_VEIL, ""), add_special_tokens=False)
        return self.tokens_of(text)

    def veiled(self, value: Any) -> Any:
        """Returns the JSON value with its strings escaped, so none reads as a template marker."""
        if isinstance(value, dict):
            return {self.veiled(key): self.veiled(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return list(map(self.veiled, value))
        return self._marker.sub(_veil, value) if isinstance(value, str) else value

    def render(
        self,
        messages: list[Any],
        opened: bool = False,
        thinking: bool = False,
        tools: list[Any] | None = None,
        prelude: str = "",
    ) -> str:
        return self._tokenizer.apply_chat_template(
            messages,
            tools=tools,
            tokenize=False,
            add_generation_prompt=opened,
            enable_thinking=thinking,
            chat_template=_FIXED_DATE + prelude + self._template,
        )

    def tokens_of(self, text: str) -> list[int]:
        """Tokenises rendered text. Markers that `veiled` escaped become ordinary tokens."""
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

    def decode_keeping(self, tokens: Sequence[int], markers: Sequence[str]) -> str:
        """Decodes the tokens, dropping every control token except the given markers."""
        hidden = {id_ for text, id_ in self._controls.items() if text not in markers}
        shown = [token for token in tokens if token not in hidden]
        return self._tokenizer.decode(shown, clean_up_tokenization_spaces=False)

    def finish(self, sampled: Sequence[int], stops: Sequence[str]) -> Literal["stop", "end"] | None:
        """Returns "end" if the last token ends the turn, "stop" if it ends a stop string."""
        if sampled and sampled[-1] in self.ends:
            return "end"
        if not stops:
            return None
        longest = max(len(stop.encode()) for stop in stops)  # a token is at least one byte
        tail = self.decode(sampled[-longest:])
        return (
            "stop" if any(stop in tail for stop in stops) and self.stops(sampled, stops) else None
        )

    def stops(self, sampled: Sequence[int], stops: Sequence[str]) -> bool:
        """Returns whether the tokens contain a stop string, ignoring leading white space."""
        return Sampling(0, stop=tuple(stops)).stop_index(self.decode(sampled)) is not None

    def _render(self, turns: Sequence[tuple[str, str]], add_generation_prompt: bool = False) -> str:
        messages = [{"role": role, "content": content} for role, content in turns]
        return self.render(messages, add_generation_prompt)

    def _opened(self, turns: Sequence[tuple[str, str]]) -> str:
        return _OPEN_THINK.sub("", self._render(turns, add_generation_prompt=True))

    def _keeps_system(self) -> bool:
        try:
            return _VEIL in self._render([("system", _VEIL), ("user", "?")])
        except TemplateError:
            return False

    def _reply_header(self) -> str:
        """Returns the text between the generation prompt and a reply, such as a channel."""
        opened = self._opened(_EXCHANGE[:1])
        before = _OPEN_THINK.sub("", self._render(_EXCHANGE).rpartition(_VEIL)[0])
        # A final space belongs to the reply's first token.
        return before[len(opened) :].rstrip(" ") if before.startswith(opened) else ""

    def _end_of_turn(self, listed: set[int]) -> int:
        """Returns the end-of-turn token: the next role's marker if no token closes a turn."""
        if (closing := self._after_reply(_EXCHANGE)) is not None:
            return closing
        following = self._after_reply([*_EXCHANGE, _EXCHANGE[0]])
        return following if following in listed else self._tokenizer.eos_token_id

    def _after_reply(self, turns: Sequence[tuple[str, str]]) -> int | None:
        control = self._control.match(self._render(turns).rpartition(_VEIL)[2].lstrip())
        return self._controls.get(control[0]) if control else None


def _listed_ends(source: str) -> set[int]:
    """Returns the tokens at which `model.generate` stops, falling back to config.json."""
    for name in ("generation_config.json", "config.json") if source else ():
        with suppress(OSError, TypeError):  # Loading the weights will name what is missing.
            ends = GenerationConfig.from_pretrained(source, config_file_name=name).eos_token_id
            return set(ends if isinstance(ends, list) else [ends]) - {None}
    return set()


def _veil(marker: re.Match[str]) -> str:
    return marker[0][0] + _VEIL + marker[0][1:]
