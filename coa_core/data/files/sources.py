"""Where tasks and passages come from, as `data.files` and `data.hub` describe it."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, PositiveInt, field_validator

from coa_core.system.settings import Settings
from coa_core.types import Kind

Column = Literal[
    "id",
    "question",
    "answer",
    "options",
    "answer_index",
    "tests",
    "entry_point",
    "kind",
    "domain",
    "difficulty",
    "title",
    "text",
]
Tag = Annotated[str, Field(pattern="^[a-z][a-z0-9_]*$")]


class _Source(Settings):
    use: Literal["train", "test", "corpus", "trajectories"]
    """What the source is for."""
    columns: dict[Column, str] = {}
    """Your names for its fields. A dot reaches into a nested one."""
    kind: Kind | None = None
    """How all its tasks are graded. By default each row decides."""
    domain: str | None = None
    """The domain of all its tasks."""
    limit: PositiveInt | None = None
    """Reads only the first so many rows or documents."""
    skip_broken: bool = False
    """Logs a row that cannot be used, and goes on."""
    tools: dict[str, Tag] = {}
    """For trajectories: the tag that each function name of the log becomes."""


class FileSource(_Source):
    path: Path
    """A file, or for a corpus also a folder."""
    encoding: str | None = None
    """Where it is not UTF-8, UTF-16 or Windows-1252."""
    sheet: str | None = None
    """Of a workbook that has several."""

    @field_validator("encoding")
    @classmethod
    def _known(cls, name: str | None) -> str | None:
        try:
            "a".encode(name or "utf-8")
        except LookupError:
            raise ValueError(f"{name!r} is not an encoding; try utf-8, cp1252 or gbk") from None
        return name

    def __str__(self) -> str:
        return str(self.path)


class HubSource(_Source):
    dataset: str
    """A name on the Hub, or a local folder."""
    revision: str | None = None
    """A commit hash, since DVC sees only these settings."""
    subset: str | None = None
    """The data set's configuration."""
    split: str | None = None
    """By default `test` for `use: test`, else `train`."""

    def __str__(self) -> str:
        return self.dataset


Source = FileSource | HubSource
