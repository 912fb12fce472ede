"""Where tasks and passages come from, as `data.files` and `data.hub` describe it."""

from pathlib import Path
from typing import Literal

from pydantic import PositiveInt, field_validator

from coa_core.settings import Settings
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


class _Source(Settings):
    use: Literal["train", "test", "corpus"]
    columns: dict[Column, str] = {}  # noqa: RUF012 (pydantic copies defaults)
    kind: Kind | None = None
    domain: str | None = None
    limit: PositiveInt | None = None  # the first so many tasks or documents
    skip_broken: bool = False  # log a row that makes no task, and go on


class FileSource(_Source):
    path: Path
    encoding: str | None = None
    sheet: str | None = None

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
    dataset: str  # a name on the Hugging Face Hub, or a local folder
    revision: str | None = None
    subset: str | None = None
    split: str | None = None  # by default "test" for `use: test`, else "train"

    def __str__(self) -> str:
        return self.dataset


Source = FileSource | HubSource
