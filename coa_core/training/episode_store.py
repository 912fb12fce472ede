"""Tokenised episodes in a file, so that SFT holds only the batch that it is training on."""

import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from coa_core.rollouts.episode import Episode


class EpisodeStore:
    """Keeps episodes in an unnamed temporary file, which goes however the process ends."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def add(self, episode: Episode, context: str = "") -> "StoredEpisode":
        """Appends an episode. A trained token is stored as its complement, which is negative."""
        tokens = np.array(episode.tokens, dtype=np.int32)
        tokens[episode.written] = ~tokens[episode.written]
        stored = StoredEpisode(self, self._file.tell(), tokens.nbytes, hash(context))
        self._file.write(tokens.tobytes())
        return stored

    def read(self, start: int, size: int) -> Episode:
        self._file.flush()
        tokens = np.frombuffer(os.pread(self._file.fileno(), size, start), dtype=np.int32)
        written = np.flatnonzero(tokens < 0).tolist()
        return Episode(np.maximum(tokens, ~tokens).tolist(), written[0], written)


@dataclass(frozen=True, slots=True)
class StoredEpisode:
    store: EpisodeStore
    start: int
    size: int
    context: int  # a hash of what stands before the question, which is 0 for nothing

    def __call__(self) -> Episode:
        return self.store.read(self.start, self.size)
