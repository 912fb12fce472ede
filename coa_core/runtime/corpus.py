"""The sources that params name, and the search index of their passages."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from pydantic import Field

from coa_core.data.files.corpus import read_passages
from coa_core.data.files.sources import FileSource, HubSource, Source
from coa_core.system.settings import Settings
from coa_core.tools.search import build_index, note_digest
from coa_core.types import Passage

KEY = "sources.sha256"  # in an index, for the sources that it was built from


class Sources(Settings, extra="ignore"):
    files: dict[str, FileSource] = Field(default={})
    """These are your files, by name. With none here or in `hub`, the built-in world is used."""
    hub: dict[str, HubSource] = Field(default={})
    """These are Hugging Face data sets, by name."""

    @property
    def sources(self) -> dict[str, Source]:
        return {**self.files, **self.hub}

    @property
    def corpora(self) -> list[Source]:
        return [source for source in self.sources.values() if source.use == "corpus"]

    @property
    def without_logs(self) -> "Sources":
        files = {name: source for name, source in self.files.items() if not _is_log(source)}
        hub = {name: source for name, source in self.hub.items() if not _is_log(source)}
        return Sources(files=files, hub=hub)

    def passages(self) -> Iterator[Passage]:
        """Yields the documents' passages, and those that tasks carry."""
        return chain.from_iterable(map(read_passages, self.without_logs.sources.values()))


def write_index(passages: Iterable[Passage], folder: Path, key: str) -> int:
    """Returns the number of passages. With none, later stages offer no local search."""
    folder.mkdir(parents=True, exist_ok=True)
    stream = iter(passages)
    if (first := next(stream, None)) is None:
        note_digest(folder)
    count = build_index(chain([first], stream), folder) if first else 0
    (folder / KEY).write_text(key)
    return count


def _is_log(source: Source) -> bool:
    return source.use == "trajectories" or source.kind == "decision"
