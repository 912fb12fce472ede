"""Where tasks and passages come from, as `data.files` and `data.hub` describe it."""

import logging
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, PositiveInt, field_validator

from coa_core.system.errors import UserError
from coa_core.system.settings import Settings
from coa_core.types import Kind

Column = Literal[
    "id",
    "question",
    "context",
    "answer",
    "options",
    "answer_index",
    "tests",
    "entry_point",
    "kind",
    "domain",
    "difficulty",
    "database",
    "title",
    "text",
]
Tag = Annotated[str, Field(pattern="^[A-Za-z][A-Za-z0-9_.-]*$")]
_log = logging.getLogger(__name__)
RECORDS = (".jsonl", ".ndjson", ".json", ".parquet", ".csv", ".tsv", ".xlsx")


class _Source(Settings):
    use: Literal["train", "dev", "test", "corpus", "trajectories", "unlabelled"]
    """This says whether the source holds training, dev or test tasks, documents, agent logs, or
    questions without answers."""
    group: str | None = None
    """Rows with the same value in this column stay in one split, and intervals count them as one
    cluster. By default only the wordings of one gold query are a group."""
    columns: dict[Column, str] = {}
    """These are your own names for the source's fields, such as `{question: Frage}`. A dot reaches
    into a nested field, and an empty name leaves a field unread."""
    kind: Kind | None = None
    """All of the source's tasks are graded as this kind. By default the rows decide."""
    domain: str | None = None
    """All of the source's tasks belong to this domain. By default the rows decide."""
    decimal_mark: Literal[".", ","] = "."
    """With a comma, `1.234,5` is read as 1234.5 in the source's answers and in responses to it."""
    limit: PositiveInt | None = None
    """Only this many tasks or documents are read from the start of the source. In a folder of task
    files, this many are read from each."""
    skip_broken: bool = False
    """If this is true, a row that cannot be used is logged and skipped, and is not an error."""
    tools: dict[str, Tag] = {}
    """For trajectories, this maps each function name in the log to the tag that it becomes."""
    reward: str | None = None
    """For logs, this names the field or the score that rates a run, if it is not called `reward`,
    `score`, `success` or the like. A dot reaches into a nested field."""
    min_reward: float | None = None
    """A logged run with a lower reward is left out. The default is three quarters of the highest
    reward in the source, or of 1 if that is more."""


class FileSource(_Source):
    path: Path
    """This is the file to read, or a folder whose files are all read."""
    pattern: Annotated[str, Field(pattern=r"^[^/]")] | None = None
    """In a folder, only the files that match this pattern are read, such as `Med*.json`."""
    encoding: str | None = None
    """This names the file's encoding, where it is not UTF-8, UTF-16 or Windows-1252."""
    sheet: str | None = None
    """This names the sheet to read, where several sheets of a workbook could be meant."""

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
    """This is the name of a data set on the Hugging Face Hub, or a local folder."""
    revision: str | None = None
    """This is the revision to load. Give a commit hash, since DVC sees only these settings."""
    subset: str | None = None
    """This names the configuration to load, where the data set has several."""
    split: str | None = None
    """This is the split to load. By default it is `test` for `use: test`, and otherwise `train`."""

    def __str__(self) -> str:
        return self.dataset


Source = FileSource | HubSource


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def split_pattern(path: Path) -> tuple[Path, str] | None:
    """Splits a glob into its folder and pattern. Returns None for an ordinary path."""
    at = next((n for n, part in enumerate(path.parts) if set("*?[") & set(part)), None)
    if at is None or path.exists():
        return None
    return Path(*path.parts[:at]), "/".join(path.parts[at:])


def parts_of(
    source: Source, suffixes: Collection[str] = RECORDS, *, quiet: bool = False
) -> dict[str, Source]:
    """Returns a source for each file in a folder, by name. Any other source is under "".

    A second pass over a folder is `quiet`, since the first has said what is left out.
    """
    if not isinstance(source, FileSource):
        return {"": source}
    folder, pattern = split_pattern(source.path) or (source.path, source.pattern)
    if folder == source.path and not folder.is_dir():
        return {"": source}
    parts: dict[str, Source] = {}
    others = []
    for path in sorted(folder.glob(pattern or "**/*")):
        name = path.relative_to(folder)
        if path.is_dir() or any(part.startswith((".", "~$")) for part in name.parts):
            continue
        if pattern or suffix_of(path) in suffixes:
            parts[name.as_posix()] = source.model_copy(update={"path": path})
        else:
            others.append(path)
    if others and not quiet:
        _log.warning("Files of other types left out: %d. The first is %s.", len(others), others[0])
    if not parts and source.use != "corpus":
        raise UserError(
            f"{folder} holds no file{f' like {pattern}' if pattern else ' of records'}."
        )
    return parts
