"""An episode's text as it is written, from any sampler."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from coa_core.models.host import LocalModel
from coa_core.types import Sample, Sampling, derive_seed

Listener = Callable[[str, bool], None]  # text, and whether a model wrote it rather than a tool
_CHUNK = 8  # tokens. The sampler's prefix cache makes going on nearly free.


class Streaming:
    """The policy of one episode."""

    def __init__(self, model: LocalModel, listener: Listener) -> None:
        self._model, self._listener, self.tokens = model, listener, model.tokens
        self._heard = 0  # tokens of the episode

    async def sample(self, tokens: Sequence[int], settings: Sampling) -> Sample:
        if self._heard:
            self._listener(self.tokens.decode(tokens[self._heard :]), False)
        whole, said = Sample([], [], "length", 0), ""
        while (left := settings.max_tokens - len(whole.tokens)) > 0 and whole.finish == "length":
            chunk = replace(
                settings, max_tokens=min(_CHUNK, left), seed=derive_seed(settings.seed, left)
            )
            part = await self._model.sample([*tokens, *whole.tokens], chunk)
            if not part.tokens:  # the context is full
                break
            whole = self._joined(whole, part, settings.stop)
            text = self.tokens.decode(whole.tokens).rstrip("\ufffd")  # half a character must wait
            self._listener(text[len(said) :], True)
            said = text
        self._heard = len(tokens) + len(whole.tokens)
        return whole

    def _joined(self, before: Sample, part: Sample, stops: Sequence[str]) -> Sample:
        """A stop string may have begun in the chunk before."""
        tokens, logprobs = before.tokens + part.tokens, before.logprobs + part.logprobs
        for end in range(len(before.tokens) + 1, len(tokens) + 1):
            if finish := self.tokens.finish(tokens[:end], stops):
                return Sample(tokens[:end], logprobs[:end], finish, part.version)
        return Sample(tokens, logprobs, "length", part.version)
